"""Grades made from plain probabilities, with no model."""

from types import SimpleNamespace

import numpy as np

from streamnb.evaluation.grading import grade
from streamnb.testing.replay import ReceivedAnswers


def graded(truths, probabilities, weights=None):
    """Grades one dict of probabilities by class for each truth. The likeliest is the answer, and `{}` abstains."""
    names, labels = np.unique(truths, return_inverse=True)
    weights = np.ones(len(truths)) if weights is None else weights
    samples = SimpleNamespace(label_names=names.tolist(), labels=labels, weights=weights)
    return grade(samples, ReceivedAnswers([_prediction(shares) for shares in probabilities]))


def _prediction(shares):
    label = max(shares, key=shares.get, default=None)
    return {"label": label, "confidence": shares.get(label), "probabilities": shares}
