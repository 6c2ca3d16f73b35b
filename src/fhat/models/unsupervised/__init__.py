"""Principal components and clustering."""

from fhat.models.unsupervised.hierarchical import Hierarchical
from fhat.models.unsupervised.kmeans import KMeans
from fhat.models.unsupervised.pca import PCA

__all__ = ["PCA", "Hierarchical", "KMeans"]
