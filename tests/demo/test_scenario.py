from streamnb.demo.scenario import Scenario
from streamnb.settings import settings_from
from streamnb.testing.local import LocalWorker
from tests.clusters import eventually


def test_the_correction_takes_effect_and_accuracy_recovers_from_the_drift():
    with LocalWorker(settings_from({"metrics": {"listen": ""}})) as worker:
        scenario = Scenario(worker, seconds=12)
        for step in range(1, 49):  # The scenario's clock waits for the worker, however slow the machine.
            scenario.advance(step / 4)
            worker.learn([])
            eventually(lambda now=step / 4: scenario.advance(now) or scenario.now.scored >= 500 * 4 * now)
    kinds = [event.kind for event in scenario.events]
    assert kinds == ["mislabel", "mistaken", "correction", "corrected", "drift", "recovered"]
