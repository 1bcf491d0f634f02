"""Requests to their answers. It knows nothing of where they came from or where they go."""

from typing import NamedTuple

from streamnb.arrays.slices import Slices
from streamnb.model import Answers, Model
from streamnb.model.answers.json import encode_answers
from streamnb.samples.batch import Positions, Samples


class Answered(NamedTuple):
    """The answers to some requests, as arrays and as JSON. Both have a row for each request, skipped or not."""

    answers: Answers
    json: Slices


def answer(model: Model, samples: Samples, positions: Positions | None = None) -> Answered:
    """Answers requests with the model as it is: nothing is fitted, sent or counted.

    Only the thread that owns the model may call it. With `positions`, each answer has its `_ref`.
    """
    answers = model.predict(samples)
    return Answered(answers, encode_answers(samples, answers, positions))
