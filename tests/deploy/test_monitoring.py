import json
import math
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import msgspec
import pytest
import yaml

from streamnb.settings import load_settings
from streamnb.testing.traffic import Tickets
from streamnb.worker import Worker
from streamnb.worker.monitoring.metrics import Metrics
from tests.clusters import eventually
from tools.kafka import free_ports

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy" / "prometheus" / "alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "deploy" / "grafana" / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="Prometheus is not installed"
)


def declared():
    families = [family for family in Metrics().registry.collect() if family.name.startswith("streamnb_")]
    return {family.name + "_total" * (family.type == "counter"): family for family in families}


def test_the_docs_table_is_the_declarations():
    page = (ROOT / "docs" / "metrics.md").read_text()
    rows = re.findall(r"^\| `(streamnb_\w+)(?:\{.*\})?` \| (\w+) \| (.*) \|$", page, re.M)
    assert rows == [(name, family.type, family.documentation) for name, family in declared().items()]


def test_every_alert_has_a_test_and_a_runbook_entry():
    cases = yaml.safe_load(ALERTS.with_name("alerts.test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check["exp_alerts"]}
    entries = re.findall(r"^## (Streamnb\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.M)
    assert {rule["alert"] for rule in RULES} == fired == set(entries)
    assert all(rule["annotations"]["runbook"].endswith("#" + rule["alert"].lower()) for rule in RULES)


def test_rules_and_pages_name_only_declared_metrics():
    texts = [ALERTS, *(ROOT / "docs" / f"{page}.md" for page in ("metrics", "runbook", "operations"))]
    named = {name for path in texts for name in re.findall(r"streamnb_\w+", path.read_text())}
    assert {re.sub("_(bucket|count)$", "", name) for name in named} <= declared().keys()


@needs_prometheus
def test_each_alert_fires_when_it_should():
    subprocess.run(["promtool", "test", "rules", ALERTS.with_name("alerts.test.yml")], check=True)
    subprocess.run(["promtool", "check", "config", ALERTS.with_name("prometheus.yml")], check=True)


@pytest.fixture
def workers(broker, tmp_path):
    broker.create_topic("labeled-samples")
    broker.create_topic("unlabeled-samples", 2)
    shared = [f"kafka.bootstrap={broker.address}", "metrics.listen=127.0.0.1:0"]
    pair = [Worker(load_settings(None, [*shared, f"snapshots.dir={tmp_path / name}"], {})) for name in "ab"]
    with ExitStack() as stack:
        for worker in pair:
            (thread := threading.Thread(target=worker.run)).start()
            stack.callback(thread.join)
            stack.callback(worker.stop)
        eventually(lambda: all(worker.ready for worker in pair), 200)
        yield pair


@pytest.fixture
def query(workers, tmp_path):
    """Asks a real Prometheus that scrapes both workers, as Grafana would."""
    (port,) = free_ports(1)
    job = {"job_name": "tickets", "static_configs": [{"targets": [w.metrics_address for w in workers]}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def values(expression):
        expression = expression.replace("$job", "tickets").replace("$__rate_interval", "1m")
        with suppress(httpx.TransportError):
            response = client.get("/api/v1/query", params={"query": expression})
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                series = response.raise_for_status().json()["data"]["result"]
                return [value for each in series if not math.isnan(value := float(each["value"][1]))]
        return []

    with (
        subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        yield values
        server.kill()


@needs_prometheus
def test_every_query_of_the_dashboard_and_the_docs_gives_a_figure(workers, query, embedded):
    tickets = Tickets()
    rounds = []
    documented = re.findall(r"^\| [^`]+ \| `(.*\(.*)` \|$", (ROOT / "docs" / "metrics.md").read_text(), re.M)
    unanswered = {*QUERIES, *documented}

    def all_answered():
        rows = [msgspec.json.encode(ticket | {"_key": ticket["id"]}) for ticket in tickets.take(50)]
        for topic, partition in [("labeled-samples", 0), ("unlabeled-samples", 0), ("unlabeled-samples", 1)]:
            embedded.send(topic, [*rows, b"{"], partition=partition)
        rounds.append(len(rows))
        if query("sum(streamnb_ready) == 2"):
            unanswered.difference_update(list(filter(query, unanswered)))
        return not unanswered

    try:
        eventually(all_answered, 90)
    finally:
        assert documented and not unanswered
    (samples,) = [panel["targets"][0]["expr"] for panel in PANELS if panel["title"] == "Samples in the model"]
    eventually(lambda: query(f"min(streamnb_model_samples) == {sum(rounds)}"))
    assert query(samples) == [sum(rounds)]
    page = httpx.get(f"http://{workers[0].metrics_address}/metrics", trust_env=False).content
    subprocess.run(["promtool", "check", "metrics"], input=page, check=True)
