"""Which texts get a vector, and in what batches they come."""

import numpy as np
import pytest

from streamnb.model import Model
from streamnb.samples.encoding.slices import Pace
from streamnb.samples.encoding.texts import MAX_TEXT_BYTES
from streamnb.samples.odd_values import PLACEHOLDER
from streamnb.samples.packed import pack_rows
from streamnb.settings import settings_from
from tests.batches import one
from tests.encoders import FakeEncoders, fake_vector, vectors

PROSE = "my card is lost"
UUID = "550e8400-e29b-41d4-a716-446655440000"


@pytest.fixture
def fake(monkeypatch, tmp_path):
    return FakeEncoders(monkeypatch, tmp_path)


def reader_of(fake, **samples):
    return Model(settings_from({"samples": samples, "model": {"encoder": fake.folder()}})).reader()


@pytest.mark.parametrize(
    ("sample", "settings", "texts"),
    [
        ({"a": PROSE, "b": "mobile application", "c": 3}, {}, {"a": PROSE}),
        ({"a": "refund", "b": "web", "session": UUID, "tags": ["a longer"]}, {}, {"a": "refund"}),
        ({"b": "two", "a": "one"}, {}, {"a": "one"}),
        ({"a": "我的卡丢了", "b": "mobile application"}, {}, {"a": "我的卡丢了"}),
        ({"a": " hi\n", "b": PROSE}, {"fields": {"a": "text"}}, {"a": "hi", "b": PROSE}),
        ({"a": "<p>Hello <b>you</b></p><script>x</script>"}, {"fields": {"a": "html"}}, {"a": "Hello you"}),
        ({"a": PROSE, "b": PROSE}, {"fields": {"a": "category"}, "ignore": ["b"]}, {}),
        ({"id": PROSE, "label": PROSE, "_key": PROSE, "n": "12.5", "at": "2026-01-02 03:04:05", "e": " "}, {}, {}),
        ({"a": PLACEHOLDER, "status": "open"}, {}, {}),
        ({"c": [{"body": PROSE}, {"body": PLACEHOLDER}, {"body": "ok"}]}, {}, {"c.body": f"{PROSE} ok"}),
        ({"lines": [PROSE, "thanks"], "tags": ["x", "y", "z"]}, {}, {"lines": f"{PROSE} thanks"}),
        ({name: PROSE + name for name in ("a", "bb", "cc", "dd", "ee")}, {}, {2 * x: PROSE + 2 * x for x in "bcde"}),
        ({"a": " " * 5000 + "é " * 100_000}, {}, {"a": "é " * (MAX_TEXT_BYTES // 3) + "é"}),
        ({"after": {"a": PROSE}, "source": "a b c d e f g h i"}, {"root": "after"}, {"a": PROSE}),
    ],
    ids=range(14),
)
def test_each_text_gets_a_vector_in_its_own_field(fake, sample, settings, texts):
    [found] = vectors(one(reader_of(fake, **settings).read(pack_rows([sample]), labeled=False)))
    assert sorted(fake.texts) == sorted(texts.values())
    assert found.keys() == texts.keys()
    for field, text in texts.items():
        assert found[field] == pytest.approx(fake_vector(text) / np.linalg.norm(fake_vector(text)), abs=1e-3)


def test_a_field_keeps_the_vector_that_it_came_with(fake):
    rows = [{"c": [{"x": [1.0] * 64}, {"x": PROSE}]}, {"c": [{"x": "only a text"}]}]
    found = vectors(one(reader_of(fake).read(pack_rows(rows), labeled=False)))
    assert [row["c.x"].size for row in found] == [64, fake.size]
    assert fake.texts == ["only a text"]


def test_rows_that_are_neither_learned_nor_answered_cost_nothing(fake):
    reader = reader_of(fake, fields={"n": "number"}, unlabeled_when={"ask": True})
    rows = [
        {"label": "a", "text": "learned"},
        {"text": "asked", "ask": True},
        {"label": "a", "text": "refused", "n": "x", "ask": True},
        {"label": "a", "text": "retracted", "_key": 1, "_weight": 0},
    ]
    one(reader.read(pack_rows(rows), labeled=True))
    one(reader.read(pack_rows(rows), labeled=False))
    assert fake.texts == ["learned", "asked"]


def test_slices_hold_what_the_whole_does(fake):
    rows = [{"label": n % 3 or None, "text": f"text number {n}", "own": [n + 1.0] + [1.0] * 63} for n in range(9)]
    reader = reader_of(fake)
    whole = one(reader.read(pack_rows(rows), labeled=True))
    slices = list(reader.read(pack_rows(rows), labeled=True, pace=Pace(seconds=0)))
    assert [each.size for each in slices] == [2, 2, 1, 2, 1, 1]
    assert [list(each.problems) for each in slices] == [[0], [1], [], [1], [], []]
    np.testing.assert_equal([row for each in slices for row in vectors(each)], vectors(whole))
