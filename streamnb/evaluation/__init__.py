"""How well a model does on a file: test-then-train, its scores, and what would make them mislead."""

from streamnb.evaluation.scores import BLOCK, Scorecard

__all__ = ["BLOCK", "Scorecard"]
