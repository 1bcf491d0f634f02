"""Statistics, likelihoods and their blend: no I/O, and no clock."""

from streamnb.model.answers.decisions import REASONS, Answers
from streamnb.model.learning.state import LearnResult
from streamnb.model.model import Gauges, Model
from streamnb.model.summary import Description, FieldSummary, TellingToken
from streamnb.model.warming import compile_kernels

__all__ = [
    "REASONS",
    "Answers",
    "Description",
    "FieldSummary",
    "Gauges",
    "LearnResult",
    "Model",
    "TellingToken",
    "compile_kernels",
]
