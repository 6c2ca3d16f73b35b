"""The tree engine, a file a stage: bins, growth (or histograms, for boosting), pruning, and the trees themselves."""
