"""Settings that name nothing, and values that another setting would read better."""

import warnings

import pytest

from streamnb import Classifier
from streamnb.admin.check import check
from streamnb.settings import load_settings
from tests.worker.rig import Rig

MISSPELT = {
    "samples.ignore=Paid": ("'Paid'", "'paid'"),
    "samples.fields.seat=number": ("'seat'", "'seats'"),
    "predictions.thresholds.biling=0.2": ("'biling'", "'billing'"),
    "model.prior.bugs=0.2": ("'bugs'", "'bug'"),
}


def assert_names_each_once(lines):
    for setting, names in MISSPELT.items():
        section = ".".join(setting.partition("=")[0].split(".")[:2])
        (line,) = [line for line in lines if section in line]
        assert all(name in line for name in names)


@pytest.mark.parametrize("command", [["evaluate"], ["train", "--model", "m.snb"]])
def test_file_commands_give_the_nearest_name(streamnb, save, tickets, command):
    chosen = [part for setting in MISSPELT for part in ("--set", setting)]
    assert_names_each_once(streamnb(*command, save("t.jsonl", tickets), *chosen).stderr.splitlines())


def test_the_worker_and_check_give_it_too(embedded, tmp_path, tickets, caplog):
    rig = Rig(embedded, tmp_path)
    rig.teach(tickets)
    rig.start(*MISSPELT).ready()
    rig.close()
    assert_names_each_once(caplog.messages)
    report = check(load_settings(None, rig.overrides(*MISSPELT), {}))
    assert_names_each_once([finding.message for finding in report.findings if finding.level == "warning"])


def test_the_library_names_a_misspelling_at_once_and_gives_a_rare_name_time(tickets):
    model = Classifier(ignore=["txt", "attachment"])
    with pytest.warns(UserWarning, match="'txt'.*'text'") as caught:
        model.learn(tickets[:5])
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="attachment") as caught:
        model.learn(tickets)
        model.learn(tickets)
    assert len(caught) == 1


def test_names_that_the_data_has_are_not_warned_of():
    rows = [{"label": label, "at": "2026-01-05", "notes": [{"by": None, "text": "a"}]} for label in (True, False)]
    with warnings.catch_warnings(action="error"):
        Classifier(ignore=["at.hour", "notes.*.by"], fields={"notes.text": ["a"]}, thresholds={"True": 0.1}).learn(
            rows * 60
        )


def test_html_times_and_decimals_in_base64_are_pointed_out(streamnb, save, tickets):
    name = save(
        "t.jsonl",
        [row | {"text": f"<p>{row['text']}</p>", "price": "AeI=", "created": 1_800_000_000_000} for row in tickets],
    )
    said = streamnb("evaluate", name).stderr
    assert (
        "'text' holds HTML" in said and "decimal.handling.mode" in said and "'created' looks like a Unix time" in said
    )
    assert "HTML" not in streamnb("evaluate", name, "--set", "samples.fields.text=html").stderr
