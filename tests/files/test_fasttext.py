import pytest

REQUESTS = {"labeled": False, "fields": ["text"]}


def test_the_label_may_be_anywhere_on_the_line(read):
    rows = read('__label__a card, "charged"\r\n\nit fails __label__b\n__label__b\tslow __label__b\n', label="last")
    assert rows == {
        1: {"label": "a", "text": 'card, "charged"'},
        3: {"label": "b", "text": "it fails"},
        4: {"label": "b", "text": "slow"},
    }


def test_a_line_needs_exactly_one_label(read):
    rows = read("no label\n__label__a __label__b both\n__label__a one\n")
    assert "no label" in rows[1]
    assert "several labels ('a', 'b')" in rows[2]
    assert rows[3] == {"label": "a", "text": "one"}


@pytest.mark.parametrize("labels", ["", "__label__a __label__b "])
def test_each_line_is_a_request_for_a_model_of_one_text(read, labels):
    rows = read(f"{labels}hi, card\n{labels}bye, bug\n", **REQUESTS)
    assert rows == {1: {"text": "hi, card"}, 2: {"text": "bye, bug"}}


def test_requests_with_a_header_are_still_a_table(read):
    assert read('id,"Text"\n1,card\n', **REQUESTS) == {2: {"id": 1, "text": "card"}}
    assert read("id,body\n1,card\n", name="new.csv", **REQUESTS) == {2: {"id": 1, "body": "card"}}


def test_a_table_may_hold_such_labels(read):
    assert read("label\ttext\n" + "__label__a\tcard\n" * 3)[2] == {"label": "__label__a", "text": "card"}
