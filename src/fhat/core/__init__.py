"""What every layer shares: errors, the estimator base, threads, kernels and the saved format."""
