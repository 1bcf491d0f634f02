import json
import random
from html.parser import HTMLParser
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from streamnb import Classifier


def evaluate(streamnb, *arguments):
    return json.loads(streamnb("evaluate", *arguments, "--json").stdout)


def test_each_block_is_answered_by_a_model_of_the_blocks_before_it(streamnb, save, tickets):
    classifier = Classifier(scoring="textbook")
    answers = []
    for start in range(100, 500, 100):
        classifier.learn(tickets[start - 100 : start])
        answers += classifier.predict(tickets[start : start + 100], top=None)
    truths = [row["label"] for row in tickets[100:]]
    chances = [answer.probabilities[truth] for answer, truth in zip(answers, truths, strict=True)]
    result = evaluate(streamnb, save("tickets.jsonl", tickets), "--set", "model.scoring=textbook")
    assert (result["rows"], result["scored"], result["shuffled"], result["warnings"]) == (500, 400, False, [])
    assert result["accuracy"] == metrics.accuracy_score(truths, [answer.label for answer in answers])
    assert result["log_loss"] == pytest.approx(-np.log(chances).mean(), rel=1e-4)


def test_the_terminal_shows_the_scores_and_each_class(streamnb, save, tickets):
    file = save("tickets.csv", tickets)
    result = evaluate(streamnb, file)
    shown = streamnb("evaluate", file)
    assert shown.stderr == ""
    for expected in (f"{result['accuracy']:.1%}", f"baseline is {result['baseline']:.1%}", *result["classes"]):
        assert expected in shown.stdout


def test_a_sorted_file_is_shuffled_and_says_so(streamnb, save, tickets):
    file = save("sorted.csv", sorted(tickets, key=itemgetter("label")))
    result = streamnb("evaluate", file, "--json")
    assert "shuffled" in result.stderr
    assert json.loads(result.stdout) == evaluate(streamnb, file)
    assert json.loads(result.stdout)["accuracy"] == pytest.approx(
        evaluate(streamnb, save("mixed.csv", tickets))["accuracy"], abs=0.04
    )


@pytest.mark.parametrize("command", [["evaluate"], ["train", "--model", "m.snb"]])
def test_a_row_number_in_a_sorted_file_is_named(streamnb, save, tickets, command):
    rows = [row | {"row no": number} for number, row in enumerate(sorted(tickets, key=itemgetter("label")))]
    assert "--ignore 'row no'" in streamnb(*command, save("sorted.csv", rows)).stderr
    assert "--ignore" not in streamnb(*command, "sorted.csv", "--ignore", "row no").stderr


def test_bad_rows_are_shown_and_change_no_score(streamnb, save, tickets):
    clean = evaluate(streamnb, save("clean.jsonl", tickets))
    file = save("dirty.jsonl", [*tickets[:3], {"text": "no label"}, *tickets[3:], *[[]] * 30])
    dirty = evaluate(streamnb, file)
    shown = streamnb("evaluate", file).stderr
    assert (dirty["bad_rows"], dirty["log_loss"]) == (31, clean["log_loss"])
    assert [row["line"] for row in dirty["first_bad_rows"]][:2] == [4, 502]
    assert "31 bad rows:\n  line 4: the sample has no 'label'" in shown
    assert "and 11 more" in shown


def test_rows_that_a_filter_passes_over_are_counted(streamnb, save, tickets):
    result = streamnb("evaluate", save("tickets.csv", tickets), "--set", "samples.labeled_when.paid=true", "--json")
    assert itemgetter("rows", "skipped", "bad_rows")(json.loads(result.stdout)) == (333, 167, 0)
    assert "passed over 167 rows" in result.stderr


def test_abstentions_lower_the_coverage(streamnb, save, tickets):
    result = evaluate(streamnb, save("tickets.jsonl", tickets), "--set", "predictions.min_confidence=0.95")
    assert 0.3 < result["accuracy"] <= result["coverage"] < 0.95


def test_a_tiny_file_is_still_scored(streamnb, save, tickets):
    result = streamnb("evaluate", save("tiny.jsonl", tickets[:40]), "--json")
    assert json.loads(result.stdout)["scored"] == 36
    assert "only 40 rows" in result.stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no row to learn from"),
        ([{"kind": "a", "text": "b"}], "'kind', 'text'"),
        ([{"label": "a", "text": "b"}] * 3, "it takes two classes"),
    ],
)
def test_a_file_that_cannot_be_scored_says_why(streamnb, save, rows, message):
    assert message in streamnb("evaluate", save("rows.jsonl", rows), status=1).stderr


def test_a_label_that_is_an_id_says_why_nothing_is_scored(streamnb, save, tickets):
    options = "--label", "id", "--set", "model.max_classes=20", "--report", "report.html"
    assert "model.max_classes" in streamnb("evaluate", save("tickets.csv", tickets), *options, status=1).stderr


class Page(HTMLParser):
    """The tags, attributes and text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.attributes = []
        self.text = ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_page_on_which_users_text_stays_text(streamnb, save, tickets):
    markup = '"><script onload=x>好</script>'
    rows = [
        {"label": row["label"].replace("bug", markup), markup: f"{row['text']} {markup}", "email": "ana@example.com"}
        | {"notes": [{"by": "ana@example.com", "text": "seen"}]}
        for row in tickets
    ]
    result = evaluate(
        streamnb, save("tickets.jsonl", rows), "--report", "report.html", "--ignore", "email", "--ignore", "notes.by"
    )
    page = Page("report.html")
    assert not page.tags & {"script", "link"}
    assert "onload" not in dict(page.attributes)
    assert [value[:18] for name, value in page.attributes if name == "src"] == ["data:image/svg+xml"] * 6
    for expected in (
        markup,
        f"{result['accuracy']:.1%}",
        "refund",
        "often wrong labels",
        "min_confidence",
        "min_familiarity",
        "seen",
    ):
        assert expected in page.text
    assert "ana@example.com" not in page.text


def test_a_report_needs_neither_mistakes_nor_answers(streamnb, save):
    chance = random.Random(0)
    perfect = [{"label": label, "x": label} for label in chance.choices("ab", k=300)]
    unanswered = [{"label": "a", "x": 1}, {"label": "b", "x": 2}]
    for rows in (perfect, unanswered):
        streamnb("evaluate", save("rows.jsonl", rows), "--report", "report.html")
        assert "There were none" in Page("report.html").text
