"""The linear view reads words by their parts."""

import random
import re
import string
from copy import deepcopy

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.errors import Damaged
from streamnb.model import Model
from streamnb.model.views.linear import features
from streamnb.model.views.linear.margins import Margins
from streamnb.model.views.linear.parts import parts_of
from streamnb.model.views.spelled import spell_by_vocabulary
from tests.batches import batch_for
from tests.internals import fit_of, learned_state, model_of
from tests.model.support import accuracy, learned, shares, table

STEMS = ["refund", "password", "delivery"]
FILLERS = ["please", "help", "with", "my", "the", "today", "again", "thanks", "about", "hello"]


def letters(dice, count):
    return "".join(dice.choices(string.ascii_lowercase, k=count))


def inflected(count, seed=0, stems=STEMS, ending=4):
    """Only one word tells the class, and with the default `ending` it hardly ever comes twice."""
    dice = random.Random(seed)
    return [
        {"label": stem, "text": " ".join([*dice.sample(FILLERS, 5), stem + letters(dice, ending)])}
        for stem in dice.choices(stems, k=count)
    ]


def many_stems(count):
    dice = random.Random(0)
    return [letters(dice, 7) for _ in range(count)]


def margins_of(model):
    model_of(model).tune()
    return next(found for found in fit_of(model_of(model)).parameters if isinstance(found, Margins))


TRAIN = inflected(600)
TEST = inflected(200, seed=1)


@pytest.fixture(scope="module")
def model():
    return learned(TRAIN, explain=3)


def test_parts_are_the_runs_of_four_characters_in_each_field():
    words = ["a", "ab", "abc", "cards", "card", "карта", "карты", "x1234", "x9870", "aaaaaaa", "y" * 63, "z" * 64]
    counts = learned_state(learned([{"label": 0, "a": " ".join(words), "b": " ".join(words)}])).statistics.counts
    entries = counts.entries()
    parts = parts_of(spell_by_vocabulary(counts.vocabulary, entries.hashes))
    expected = []
    for token, column in enumerate(entries.columns):
        word = entries.spelling(token)
        marked = "<" + re.sub(r"\d", "0", word) + ">"
        if 2 < len(word) < 64:
            expected += [(column, marked[at : at + 4]) for at in range(len(marked) - 3)]
    matches = set(zip(expected, parts.hashes.tolist(), strict=True))
    assert len(matches) == len(set(expected)) == len(set(parts.hashes.tolist()))


def test_unknown_words_are_scored_by_their_parts_and_the_fit_knows_it(model):
    assert accuracy(model, TEST) == 1
    assert np.mean([answer.confidence for answer in model.predict(TEST)]) > 0.9


@pytest.mark.parametrize(("word", "label"), [("pasword", "password"), ("nonrefundable", "refund")])
def test_an_unknown_word_explains_its_answer(model, word, label):
    answer = model.predict([{"text": "help"}, {"text": f"help with my {word}"}])[1]
    assert (answer.label, answer.explanation[0]["value"]) == (label, word)


def test_an_explanation_has_all_that_an_unknown_word_adds(model):
    texts = [{"text": "hello qqqq"}, {"text": "hello refundx"}]
    without, answer = model.predict(texts, top=None)
    first, second = list(answer.probabilities)[:2]
    odds = [np.log(one.probabilities[first] / one.probabilities[second]) for one in (without, answer)]
    assert answer.explanation[0]["contribution"] == pytest.approx(odds[1] - odds[0], rel=0.05)


@pytest.mark.parametrize(("word", "label"), [("passwords", "password"), ("refunds", "refund")])
def test_a_familiar_word_is_evidence_by_itself(model, word, label):
    answer = model.predict({"text": word})[0]
    assert (answer.label, answer.reason) == (label, None)


@pytest.mark.parametrize("text", ["qzxv wkjh", "refu", "refunqz", "qzxvwkjhrefundqzxvwkjh", "1234567", "refund" * 5000])
def test_gibberish_is_no_evidence(model, text):
    answer, empty = model.predict([{"text": text}, {}], top=None)
    assert (answer.reason, answer.probabilities) == ("no_evidence", empty.probabilities)


def test_a_word_that_is_read_by_its_parts_still_counts_as_unknown(model):
    answers = model_of(model).predict(batch_for(model_of(model), [{"text": "my new passwords"}], labeled=False))
    assert (answers.tokens, answers.unknown_tokens) == (3, 2)


def test_a_request_that_lacks_a_field_is_read_alike_alone_and_among_others():
    model = learned([sample | {"plan": f"p{row % 4}"} for row, sample in enumerate(TRAIN)], explain=1)
    requests = [sample | {"plan": "p0"} if row % 2 else sample for row, sample in enumerate(TEST[:20])]
    assert table(model, requests) == pytest.approx(np.vstack([table(model, request) for request in requests]))
    for answer, request in zip(model.predict(requests), requests, strict=True):
        assert (answer.label, answer.explanation[0]["value"]) == (request["label"], request["text"].split()[-1])


def test_more_unknown_words_than_are_read_at_once(model):
    requests = inflected(5000, seed=2)
    assert table(model, requests)[-20:] == pytest.approx(table(model, requests[-20:]))


def test_a_number_is_read_by_its_shape():
    dice = random.Random(0)
    samples = [
        {"label": digits, "text": f"call me on {dice.randrange(10 ** (digits - 1), 10**digits)}"}
        for digits in dice.choices([5, 11], k=500)
    ]
    assert accuracy(learned(samples[:400]), samples[400:]) == 1


def test_labels_outweigh_a_word_s_parts_before_the_next_fit():
    model = learned(inflected(2000, ending=1))
    request = {"text": "help with my refundable"}
    assert model.predict(request)[0].label == "refund"
    before = margins_of(model)
    model.learn([{"label": "delivery", "text": f"{filler} refundable"} for filler in FILLERS])
    assert model.predict(request)[0].label == "delivery"
    assert margins_of(model) is before


def test_the_weights_of_samples_decide_what_a_part_means():
    def labelled(label, weight, seed):
        return [one | {"label": label, "_weight": weight} for one in inflected(200, seed, ["refund"])]

    others = inflected(600, stems=STEMS[1:])
    for heavy, light in (STEMS[1:], STEMS[:0:-1]):
        samples = others + labelled(heavy, 4, seed=1) + labelled(light, 1, seed=2)
        model = learned(random.Random(0).sample(samples, len(samples)))
        assert shares(model, {"text": "help with my refunds"})[heavy] > 0.6


@pytest.mark.parametrize("memory", ["256MB", "4MB"])
def test_neither_order_nor_the_names_of_fields_matter(memory):
    samples = inflected(700, stems=many_stems(20), ending=2)
    requests = inflected(50, seed=1, stems=many_stems(20))

    def renamed(samples):
        return [{"body": sample["text"], "label": sample["label"]} for sample in samples]

    other = learned(renamed(sorted(samples, key=lambda sample: sample["label"])), max_memory=memory)
    expected = table(learned(samples, max_memory=memory), requests)
    assert table(other, renamed(requests)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("others", "share"), [({}, 1), ({"plan": "free"}, 0.8)])
def test_the_margins_keep_to_their_share_of_memory(others, share):
    model = learned([one | others for one in inflected(1000, stems=many_stems(40), ending=2)], max_memory="4MB")
    room = share * learned_state(model).budget.view_parameters
    assert 0.9 * room < margins_of(model).nbytes <= room


@pytest.mark.parametrize(("limit", "size"), [("MAX_CELLS", 5000), ("MAX_WORK", 5000), ("MAX_LETTERS", 1000)])
def test_past_a_limit_on_work_it_learns_from_less(monkeypatch, limit, size):
    monkeypatch.setattr(features, limit, size)
    assert accuracy(learned(TRAIN), TEST) > 0.95


def test_no_room_for_any_row_or_margin(monkeypatch):
    monkeypatch.setattr(features, "MAX_CELLS", 0)
    monkeypatch.setattr(features, "LEAST_COUNT", 10**6)
    assert accuracy(learned(inflected(300, ending=0)), inflected(50, seed=1, ending=0)) == 1


def test_parts_are_saved_and_merged_without_samples(tmp_path):
    first = learned(inflected(400, stems=STEMS[:2]))
    first.save(tmp_path / "first")
    learned(inflected(400, seed=2, stems=STEMS[::-1])).save(tmp_path / "second")
    loaded = Classifier.load(tmp_path / "first")
    assert (table(loaded, TEST) == table(first, TEST)).all()
    assert accuracy(loaded.merge(Classifier.load(tmp_path / "second")), TEST) > 0.95


def test_merged_margins_keep_to_their_share_of_memory(tmp_path):
    stems = many_stems(40)
    for seed, own in enumerate((stems[:25], stems[15:])):
        learned(inflected(1000, seed, own, ending=2), max_memory="4MB").save(tmp_path / str(seed))
    merged = Classifier.load(tmp_path / "0").merge(Classifier.load(tmp_path / "1"))
    room = learned_state(merged).budget.view_parameters
    assert 0.9 * room < margins_of(merged).nbytes <= room
    assert accuracy(merged, inflected(200, seed=2, stems=stems)) > 0.8


def test_margins_without_parts_load(model):
    margins_of(model)
    state = deepcopy(model_of(model).state(keep_samples=False))
    margins = state["tuning"]["fit"]["parameters"]["linear words"]
    del margins["parts"], margins["room"]
    restored = Model.restore(state)
    answers = restored.predict(batch_for(restored, [{"text": "passwords"}, {"text": "qzxv"}], labeled=False))
    assert (answers.shares[0] == answers.shares[1]).all()


@pytest.mark.parametrize("spoil", [lambda m: m[:-1], lambda m: np.tile(m, 2), lambda m: m * np.nan])
def test_unsound_parts_are_refused(model, spoil):
    margins_of(model)
    state = deepcopy(model_of(model).state(keep_samples=False))
    parts = state["tuning"]["fit"]["parameters"]["linear words"]["parts"]
    parts["margins"] = spoil(parts["margins"])
    with pytest.raises(Damaged, match=r"parts\.margins"):
        Model.restore(state)
