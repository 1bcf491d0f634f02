"""A view is one class and one line. These are made here, and registered for the length of a test."""

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.errors import Damaged, SnapshotError
from streamnb.model import views
from streamnb.model.views.tokens import TokenView
from streamnb.model.views.view import Parameters, View
from streamnb.samples.channels import WORD
from tests.internals import fit_of, model_of
from tests.model.support import accuracy, learned, table, tickets


class MeanSizes(Parameters):
    def __init__(self, means):
        self.means = means

    def state(self):
        return {"means": self.means}

    def loaded(self, saved, shape):
        return MeanSizes(saved.amounts("means", None))


class Size(View):
    """How near a sample's count of tokens is to each class's mean."""

    name = "size"
    unfitted = MeanSizes(np.zeros(0))

    def fit(self, pool):
        sizes = pool.rows.cell_counts()

        def train(importance, statistics):
            weights = np.bincount(pool.rows.labels, importance, pool.classes)
            return MeanSizes(np.bincount(pool.rows.labels, importance * sizes, pool.classes) / weights)

        return train

    def score(self, query, weights, scores):
        means = weights.parameters.means
        distances = np.abs(query.rows.cell_counts()[:, None] - means)
        scores.values[:, weights.slots[0], : means.size] -= weights.values[0] * distances
        scores.has_evidence[:] = True


class SeenWords(TokenView):
    name = "seen words"
    channel = WORD

    def add_profiles(self, tokens, estimates, weights, profiles):
        profiles += weights.values[tokens.fields, None] * (tokens.counts > 0)


def register(monkeypatch, view):
    monkeypatch.setattr(views, "AUTO_VIEWS", (*views.AUTO_VIEWS, view))


def long_or_short(numbers):
    """No word comes twice, so only the length tells the class."""
    return [{"label": n % 2, "text": " ".join(f"w{n}x{k}" for k in range(4 + 6 * (n % 2)))} for n in numbers]


def test_a_new_view_is_fitted_explained_saved_and_loaded(monkeypatch, tmp_path):
    train = long_or_short(range(300))
    test = long_or_short(range(300, 400))
    assert accuracy(learned(train), test) < 0.6
    register(monkeypatch, Size())
    model = learned(train, explain=1)
    assert accuracy(model, test) == 1
    assert model.predict(test[0])[0].explanation[0]["field"] == "(the size)"
    model.save(tmp_path / "model")
    assert (table(Classifier.load(tmp_path / "model"), test) == table(model, test)).all()


def test_a_new_view_of_tokens_gets_a_weight_for_its_field(monkeypatch):
    without = table(learned(tickets(500)), tickets(20, seed=1))
    register(monkeypatch, SeenWords())
    model = learned(tickets(500))
    assert table(model, tickets(20, seed=1)) != pytest.approx(without, abs=1e-3)
    weights = dict(zip(model_of(model).field_names, fit_of(model_of(model)).whole.by_field[-1], strict=True))
    assert weights["text"] != 0 == weights["x"]


def test_a_view_that_is_newer_than_a_snapshot_changes_no_answer(monkeypatch, tmp_path):
    model = learned(tickets(300))
    model.save(tmp_path / "model")
    register(monkeypatch, SeenWords())
    register(monkeypatch, Size())
    assert (table(Classifier.load(tmp_path / "model"), tickets(20, seed=1)) == table(model, tickets(20, seed=1))).all()


def test_a_snapshot_with_an_unknown_view_is_refused(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        register(patch, SeenWords())
        learned(tickets(300)).save(tmp_path / "model")
    with pytest.raises(SnapshotError, match=r"view 'seen words'.*upgrade") as caught:
        Classifier.load(tmp_path / "model")
    assert not isinstance(caught.value, Damaged)


def test_the_order_of_the_views_is_no_part_of_a_snapshot(monkeypatch, tmp_path):
    model = learned(tickets(300))
    model.save(tmp_path / "model")
    monkeypatch.setattr(views, "AUTO_VIEWS", views.AUTO_VIEWS[::-1])
    assert table(Classifier.load(tmp_path / "model"), tickets(20)) == pytest.approx(table(model, tickets(20)))
