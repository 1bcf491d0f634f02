import math
from itertools import count

import pytest

from streamnb.arrays.slices import Slices
from streamnb.model import Model
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from streamnb.worker.monitoring import quality
from streamnb.worker.monitoring.metrics import Metrics
from tests.batches import one
from tests.worker.rig import HAM, SPAM, encoded

SETTINGS = settings_from({"model": {"scoring": "textbook", "prior": "empirical"}})


def batch(model, samples):
    return one(
        SampleReader(model.settings).read(Decoder(SETTINGS.samples).decode(Slices.of(encoded(samples))), labeled=True)
    )


@pytest.fixture
def model():
    model = Model(SETTINGS)
    model.learn(batch(model, [{"label": "a", "text": "up"}, {"label": "b", "text": "down"}]))
    return model


def totals(metrics, name):
    (family,) = (one for one in metrics.registry.collect() if one.name == f"streamnb_quality_{name}")
    return {sample.labels.get("class"): sample.value for sample in family.samples}


def test_weights_count_in_accuracy_and_log_loss(model):
    metrics = Metrics()
    samples = [{"label": "a", "text": "up", "_weight": 3}, {"label": "a", "text": "down"}, b"bad", None]
    quality.Quality(model, metrics).score(batch(model, samples))
    assert totals(metrics, "actual") == {"a": 4, "b": 0}
    assert totals(metrics, "predicted") == {"a": 3, "b": 1}
    assert totals(metrics, "correct") == {"a": 3, "b": 0}
    assert totals(metrics, "log_loss")[None] == pytest.approx(-3 * math.log(2 / 3) - math.log(1 / 3))


def test_a_class_that_the_model_has_not_seen_is_a_mistake_with_a_finite_loss(model):
    metrics = Metrics()
    quality.Quality(model, metrics).score(batch(model, [{"label": "new", "text": "up"}]))
    assert (totals(metrics, "actual")["new"], sum(totals(metrics, "correct").values())) == (1, 0)
    assert 10 < totals(metrics, "log_loss")[None] < math.inf


def test_under_load_it_scores_a_few_rows_in_its_share_of_the_time(model):
    metrics = Metrics()
    ticks = count()
    scorer = quality.Quality(model, metrics, clock=lambda: next(ticks) / 10)
    large = batch(model, [{"label": "a", "text": "up"}, {"label": "b", "text": "down"}] * 500)
    for _ in range(1000):
        scorer.score(large)
    scored = sum(totals(metrics, "actual").values()) / quality.MAX_SAMPLES
    assert scored / next(ticks) == pytest.approx(quality.TIME_SHARE, rel=0.1)
    assert totals(metrics, "actual")["a"] == pytest.approx(totals(metrics, "actual")["b"], rel=0.3)


def test_the_worker_scores_a_label_before_it_learns_it(rig):
    rig.teach([SPAM, HAM] * 5)
    worker = rig.start().ready()
    rig.teach([SPAM | {"label": "ham", "_weight": 1000}])
    worker.reaches("model_samples", 11)
    assert worker.metric("quality_actual_total", **{"class": "ham"}) == 1000
    assert worker.metric("quality_predicted_total", **{"class": "spam"}) == 1000
