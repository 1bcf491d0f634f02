from streamnb.demo.scenario import Scenario
from streamnb.settings import settings_from
from streamnb.testing.local import LocalWorker
from tests.clusters import eventually


def test_the_correction_takes_effect_and_accuracy_recovers_from_the_drift():
    with LocalWorker(settings_from({"metrics": {"listen": ""}})) as worker:
        story = Scenario(worker, seconds=12)
        for step in range(1, 49):  # The story's clock waits for the worker, however slow the machine.
            story.advance(step / 4)
            worker.learn([])
            eventually(lambda now=step / 4: story.advance(now) or story.now.scored >= 500 * 4 * now)
    kinds = [event.kind for event in story.events]
    assert kinds == ["mislabel", "mistaken", "correction", "corrected", "drift", "recovered"]
