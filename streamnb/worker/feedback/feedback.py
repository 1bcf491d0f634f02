"""Late labels: feedback names a request, which is read back and written whole to the labeled topic."""

import re
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from streamnb.samples.decoding import Decoder
from streamnb.samples.packed import UNENCODABLE, Problem
from streamnb.samples.paths import REF, WEIGHT
from streamnb.settings import SampleSettings, Settings
from streamnb.transport import Messages, Records, Send, Writer
from streamnb.worker.feedback.lookup import Lookup, Place
from streamnb.worker.feedback.relabeling import Relabeler
from streamnb.worker.inputs.batches import MAX_BYTES, InputBatch
from streamnb.worker.monitoring.metrics import Metrics
from streamnb.worker.steps.dead_letters import DeadLetters
from streamnb.worker.threads import TICK, Stopping, ThreadGroup, WorkQueue

_REF = re.compile(r"([0-9]{1,5}):([0-9]{1,18})")

_MALFORMED = Problem("malformed", "the feedback is not one JSON object: mend the sender")
_NO_REF = Problem("no_ref", 'feedback needs the prediction\'s "_ref", such as "2:10452": add it')
_NO_LABEL = Problem("no_label", 'feedback needs a "label", or "_weight": 0 to retract one: add it')
_GONE = Problem(
    "request_gone",
    "the request at this _ref has left retention, or never was: check the _ref, or keep requests for longer",
)
_BAD_REQUEST = Problem("bad_request", "the request at this _ref is not a sample, so there is nothing to learn")
_OTHER_ID = Problem("wrong_id", "the request at this _ref has another id than the feedback gives: check both")
_TOO_LARGE = Problem("too_large", "the sample is too large for the labeled topic: raise its max.message.bytes")


class Verdict(NamedTuple):
    place: Place
    given: dict[str, Any]
    timestamp: int


class Feedback:
    """A thread of its own that never touches the model, so that reading requests back holds up no answer."""

    def __init__(
        self,
        settings: Settings,
        lookup: Lookup,
        letters: DeadLetters,
        writer: Writer,
        crew: ThreadGroup,
        metrics: Metrics,
    ) -> None:
        self.line: WorkQueue[InputBatch] = WorkQueue()
        self._lookup = lookup
        self._letters = letters
        self._writer = writer
        self._crew = crew
        self._metrics = metrics
        self._topic = settings.topics.labeled
        self._label = settings.samples.label
        self._room = writer.room(self._topic)
        self._json = Decoder(SampleSettings())
        self._requests = Decoder(settings.samples)
        self._relabeler = Relabeler(settings.samples)

    def hand_on(self, unit: InputBatch) -> list[InputBatch]:
        self.line.put(unit)
        return [unit]

    def run(self) -> None:
        with self._lookup:
            for unit in self.line:
                self._crew.beat()
                if unit:
                    self._crew.patiently(self._teach, unit)

    def _teach(self, unit: InputBatch) -> None:
        verdicts, problems = self._verdicts(unit.records)
        problems |= unit.problems() | dict.fromkeys(verdicts, _GONE)
        pending: dict[int, bytes] = {}
        taught = size = 0
        for row, sample in self._samples(verdicts):
            if isinstance(sample, Problem):
                problems[row] = sample
                continue
            del problems[row]
            pending[row] = sample
            taught = taught + 1
            size = size + len(sample)
            if size > MAX_BYTES:  # A few bytes of feedback can name a request of a megabyte.
                self._await(self._writer.send_all([self._send_of(pending, verdicts)]))
                pending = {}
                size = 0
        unit.finish_with(
            self._writer.send_all([self._send_of(pending, verdicts), *self._letters.sends(unit, problems)])
        )
        self._metrics.late_labels.inc(taught)
        self._metrics.skipped.labels("feedback").inc(unit.records.size - taught - len(problems))

    def _send_of(self, samples: dict[int, bytes], verdicts: dict[int, Verdict]) -> Send:
        rows = sorted(samples)
        keys = [verdicts[row].place.ref.encode() for row in rows]
        return Send(self._topic, Messages.of([samples[row] for row in rows], [*keys]))

    def _await(self, delivery: Future[None]) -> None:
        while not wait([delivery], TICK).done:
            self._crew.beat()
            if self._crew.stopping.is_set():
                raise Stopping
        delivery.result()

    def _verdicts(self, records: Records) -> tuple[dict[int, Verdict], dict[int, Problem]]:
        """Both by row. A tombstone is in neither."""
        verdicts = {}
        problems = {}
        for row, value in enumerate(records.values.items()):
            found = None if value is None else self._verdict(value, int(records.timestamps[row]))
            if isinstance(found, Problem):
                problems[row] = found
            elif found:
                verdicts[row] = found
        return verdicts, problems

    def _verdict(self, value: bytes, timestamp: int) -> Verdict | Problem:
        try:
            given = self._json.parse(value)
        except ValueError:
            return _MALFORMED
        if not isinstance(given, dict) or not (ref := _REF.fullmatch(str(given.get(REF)))):
            return _NO_REF
        if given.setdefault("label", given.get(self._label)) is None and given.get(WEIGHT) != 0:
            return _NO_LABEL
        return Verdict(
            Place(int(ref[1]), int(ref[2])),
            {key: given[key] for key in ("id", "label", WEIGHT) if key in given},
            timestamp,
        )

    def _samples(self, verdicts: dict[int, Verdict]) -> Iterator[tuple[int, bytes | Problem]]:
        """With the feedback's row, for the requests that are found."""
        rows: dict[Place, list[int]] = {}
        for row, verdict in verdicts.items():
            rows.setdefault(verdict.place, []).append(row)
        for requests in self._lookup.find(rows):
            self._crew.beat()
            for index, request in enumerate(requests.values.items()):
                for row in rows[Place(*requests.position(index))]:
                    yield row, self._sample(request or b"", verdicts[row])

    def _sample(self, value: bytes, verdict: Verdict) -> bytes | Problem:
        try:
            request = self._requests.parse(value)
            if not isinstance(request, dict):
                return _BAD_REQUEST
            if not self._relabeler.has_id(request, verdict.given.get("id")):
                return _OTHER_ID
            sample = self._relabeler.labeled(request, verdict.place.ref, verdict.given, verdict.timestamp)
        except UNENCODABLE:
            return _BAD_REQUEST
        return sample if len(sample) + len(verdict.place.ref) < self._room else _TOO_LARGE
