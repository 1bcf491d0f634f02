"""What adds and subtracts: the sufficient statistics of the classes."""

from streamnb.model.statistics.statistics import Statistics

__all__ = ["Statistics"]
