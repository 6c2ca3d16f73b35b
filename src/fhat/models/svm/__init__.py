"""Support vector machines, and logistic regression on the same kernels."""

from fhat.models.svm.kernel_logistic import KernelLogistic
from fhat.models.svm.machine import SVM

__all__ = ["SVM", "KernelLogistic"]
