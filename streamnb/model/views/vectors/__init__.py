"""What vectors say of each class: a linear discriminant from their moments, and a regression that a fit adds."""

from streamnb.model.views.vectors.discriminant import NearestMean, VectorMeans
from streamnb.model.views.vectors.regression import VectorRegression

__all__ = ["NearestMean", "VectorMeans", "VectorRegression"]
