import json

from streamnb.model import Model
from streamnb.settings import Settings
from streamnb.worker.steps.answering import answer
from tests.batches import batch_for
from tests.worker.rig import HAM, SPAM, requests


def test_requests_are_answered_without_kafka_and_alike_each_time():
    model = Model(Settings())
    model.learn(batch_for(model, [SPAM, HAM], labeled=True))
    samples = batch_for(model, requests([7]), labeled=False)
    first = answer(model, samples).json.items()
    assert answer(model, samples).json.items() == first
    (prediction,) = map(json.loads, first)
    assert (prediction["id"], prediction["label"]) == (7, "spam")
    assert "_ref" not in prediction
