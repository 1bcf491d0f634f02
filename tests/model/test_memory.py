from concurrent.futures import Executor, Future

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.model import Model
from streamnb.model.statistics.welford import DIAGONAL, PER_CLASS, SHARED
from streamnb.samples.packed import pack_rows
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from tests.batches import batch_for
from tests.internals import array_bytes, fit_of, learned_state, model_of
from tests.model.support import accuracy, learned, table, tickets


def test_500_000_tokens_by_150_classes_fit_the_default():
    model = Model(settings_from({}))
    evicted = 0
    for shift in range(4):
        samples = [
            {"label": (row + shift) % 150, "text": " ".join(f"token{n}" for n in range(50 * row, 50 * row + 50))}
            for row in range(10_000)
        ]
        evicted += sum(
            model.learn(part).evicted for part in SampleReader(model.settings).read(pack_rows(samples), labeled=True)
        )
    assert (evicted, model.gauges().tokens) == (0, 500_000)
    assert array_bytes(model) < 256 * 2**20


def test_evictions_are_counted():
    model = Model(settings_from({"model": {"max_memory": "100KB", "scoring": "textbook"}}))
    result = model.learn(batch_for(model, [{"label": n % 2, "text": f"w{n}"} for n in range(5000)], labeled=True))
    assert 0 < result.evicted == 5000 - model.gauges().tokens


@pytest.mark.parametrize("scoring", ["auto", "textbook"])
def test_a_flood_of_field_names_leaves_room_for_a_real_one(scoring):
    model = Classifier(scoring=scoring, max_memory="1MB")
    for first in range(0, 6000, 200):
        real = "real" if first >= 4000 else "old"
        model.learn(
            [{"label": n % 2, f"f{n}": n, f"g{n}": "x", real: n % 2 + n % 7 / 20} for n in range(first, first + 200)]
        )
        model.predict({})
        assert array_bytes(model_of(model)) <= 2**20
    assert accuracy(model, [{"label": label, name: label + 0.1} for label in (0, 1) for name in ("old", "real")]) == 1


@pytest.mark.parametrize(("memory", "form"), [("8MB", PER_CLASS), ("2MB", SHARED), ("900KB", DIAGONAL)])
def test_covariance_gives_way(memory, form):
    values = np.random.default_rng(0).normal(size=(600, 40)) + 0.5 * (np.arange(600) % 3)[:, None]
    samples = [{"label": n % 3, "x": row} for n, row in enumerate(values.tolist())]
    model = learned(samples[:500], max_memory=memory)
    assert learned_state(model).statistics.moments.form == form
    assert accuracy(model, samples[500:]) > 0.75


def test_a_text_with_more_words_than_the_cache_holds():
    samples = [{"label": label, "text": " ".join(f"w{n}" for n in range(label, 400, label + 1))} for label in range(3)]
    small, large = (learned(samples, scoring="textbook", max_memory=memory) for memory in ("200KB", "9MB"))
    assert table(small, samples) == pytest.approx(table(large, samples), rel=1e-6, abs=0)


def test_a_class_past_the_limit_is_refused():
    model = learned(tickets(50), max_classes=3)
    problems = model.learn([{"label": "fourth", "x": 1}, {"label": 0, "x": 1}], skip_bad=True)
    assert list(problems) == [0] and "model.max_classes" in problems[0]
    assert model.learned == 51


class HeldExecutor(Executor):
    """Runs a job only when it is told to."""

    def __init__(self):
        self.jobs = []

    def submit(self, job):
        self.jobs.append((Future(), job))
        return self.jobs[-1][0]


def test_a_fit_outlives_the_eviction_of_fields():
    model = Model(settings_from({"model": {"max_memory": "2MB"}}))
    executor = HeldExecutor()

    def teach(samples):
        model.learn(batch_for(model, samples, labeled=True))
        model.tune(executor, review=False)

    model.learn(batch_for(model, [{"label": 0, "early": "gone soon"}, *tickets(2000)], labeled=True))
    model.tune()
    teach(tickets(500, seed=1))
    for first in range(0, 600, 100):
        teach([sample | {f"new{first + n}": "x"} for n, sample in enumerate(tickets(100, seed=2 + first))])
    assert "early" not in model.field_names
    ((future, job),) = executor.jobs
    fit = job()
    weights = fit.whole.by_field[:, 1:5]
    future.set_result(fit)
    assert model.tune(executor, review=False)
    assert model.field_names[:4] == ["text", "plan", "x", "y"]
    assert (fit_of(model).whole.by_field[:, :4] == weights).all()


def test_only_a_model_that_has_outgrown_its_fit_is_overdue():
    model = Model(settings_from({}))
    executor = HeldExecutor()
    for count, is_overdue in [(200, True), (50, False), (900, True)]:
        model.learn(batch_for(model, tickets(count, seed=count), labeled=True))
        model.tune(executor, review=False)
        assert model.is_overdue == is_overdue
        future, job = executor.jobs.pop()
        future.set_result(job())
        assert model.tune(executor, review=False) and not model.is_overdue


def test_fields_give_up_their_room_when_classes_come_later():
    model = Classifier(max_memory="8MB")
    model.learn([{"label": n % 2, "usual": n % 2, f"rare{n}": 1} for n in range(400)])
    model.learn([{"label": n, "usual": n} for n in range(1000)])
    assert learned_state(model).statistics.counts.totals.tokens.nbytes < 2**20
    assert "usual" in model_of(model).field_names
