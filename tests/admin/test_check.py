import json

import pytest
from click.testing import CliRunner

from streamnb.admin.check import Acl, check, needed_acls
from streamnb.cli import main
from streamnb.settings import settings_from
from streamnb.transport import Cluster
from tests.replicas import any_fleet, fleet

__all__ = ["any_fleet", "fleet"]


def ticket(number):
    return {"text": "Card declined", "zip": 10001 + 997 * number, "seats": 1 + number, "paid": number % 2 == 0}


def fill(fleet, **extra):
    requests = fleet.cluster.new_topic()
    labeled = [ticket(n) | {"label": "ab"[n % 2], "solved_by": "ann"} | extra for n in range(30)]
    fleet.cluster.send(fleet.labeled, [*(json.dumps(row).encode() for row in labeled), b"{", None], key=b"k")
    fleet.cluster.send(requests, [json.dumps(ticket(n)).encode() for n in range(30)])
    return f"topics.unlabeled={requests}"


def said(report, level):
    return "\n".join(finding.message for finding in report.findings if finding.level == level)


def test_fields_are_shown_as_they_will_be_read(any_fleet):
    report = check(any_fleet.settings(fill(any_fleet), "samples.fields.text=text"))
    assert report.passed
    assert {name: (field.kinds, field.example) for name, field in report.fields["unlabeled"].items()} == {
        "text": (["text"], "card | declined"),
        "zip": (["number"], "10001 to 38914"),
        "seats": (["number"], "1 to 30"),
        "paid": (["category"], "true"),
    }
    assert "30 are usable as labeled samples, and 1 are skipped" in said(report, "ok")
    warnings = said(report, "warning")
    assert "1 of them would be dead letters" in warnings
    assert "only labeled samples have solved_by." in warnings
    assert "the numbers in zip look like codes" in warnings
    assert "deletes labels after 7 days" in warnings


def test_the_advice_taken_silences_it(fleet):
    fleet.labeled = fleet.cluster.new_topic(retention_ms=-1, retention_bytes=-1)
    report = check(fleet.settings(fill(fleet), "samples.fields.zip=category", "samples.ignore=solved_by"))
    assert len(said(report, "warning").splitlines()) == 1


def test_nothing_changes(fleet, broker):
    settings = fleet.settings(fill(fleet))
    before = {topic: broker.end_offsets(topic) for topic in broker.topics()}
    check(settings)
    assert {topic: broker.end_offsets(topic) for topic in broker.topics()} == before
    assert broker.committed(fleet.name, settings.topics.unlabeled) == {}
    assert list(fleet.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("topics.unlabeled=unlabelled", "'unlabelled' does not exist"),
        ("samples.label=team", "0 are usable as labeled samples"),
        ("snapshots.seed=absent.snb", "snapshots.seed"),
        (f"snapshots.dir={__file__}/state", "cannot be written"),
    ],
)
def test_what_would_stop_a_worker_is_one_error(fleet, override, cause):
    (error,) = said(check(fleet.settings(fill(fleet), override)), "error").splitlines()
    assert cause in error


def test_a_snapshots_topic_that_is_not_compacted_is_an_error(fleet):
    fleet.cluster.new_topic(name=fleet.snapshots)
    assert "cleanup.policy" in said(check(fleet.settings(fill(fleet))), "error")


def test_a_missing_permission_is_an_error(fleet, monkeypatch):
    describe = Cluster.topic
    only_write = frozenset({"DESCRIBE", "WRITE"})

    def restricted(cluster, name):
        return (topic := describe(cluster, name)) and topic._replace(operations=only_write)

    monkeypatch.setattr(Cluster, "topic", restricted)
    assert f"may not READ the topic {fleet.labeled}" in said(check(fleet.settings(fill(fleet))), "error")


def test_the_acls_follow_the_settings():
    settings = settings_from({"name": "n", "kafka": {"delivery": "exactly-once"}, "topics": {"feedback": "f"}})
    assert set(needed_acls(settings)) - set(needed_acls(settings_from({"name": "n"}))) == {
        Acl("topic", "labeled-samples", ("READ", "WRITE")),
        Acl("topic", "f", ("READ",)),
        Acl("group", "n-feedback", ("READ",)),
        Acl("transactional id prefix", "n-", ("WRITE",)),
    }


def test_the_command_keeps_field_names_as_text_and_fails_on_an_error(fleet):
    overrides = fleet.overrides(fill(fleet, **{"\x1b[2J[red]x": "y"}))
    arguments = ["check", *(part for override in overrides for part in ("--set", override))]
    shown = CliRunner().invoke(main, arguments)
    assert shown.exit_code == 0 and "\\x1b[2J[red]x" in shown.stdout and "\x1b" not in shown.stdout
    failed = CliRunner().invoke(main, [*arguments, "--set", "samples.label=team", "--json"])
    assert failed.exit_code == 1 and json.loads(failed.stdout)["passed"] is False
