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
from streamnb.worker.feedback.relabeling import Labeled, Relabeler, Request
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


class LateLabel(NamedTuple):
    """One feedback record: where its request lies, the id, label and weight that it gives, and its time."""

    place: Place
    given: dict[str, Any]
    timestamp: int


class Feedback:
    """Writes a labeled sample for each late label.

    It has a thread of its own and never touches the model, so that reading requests back holds up no answer.
    """

    def __init__(
        self,
        settings: Settings,
        lookup: Lookup,
        dead_letters: DeadLetters,
        writer: Writer,
        threads: ThreadGroup,
        metrics: Metrics,
    ) -> None:
        self.queue: WorkQueue[InputBatch] = WorkQueue()
        self._lookup = lookup
        self._dead_letters = dead_letters
        self._writer = writer
        self._threads = threads
        self._metrics = metrics
        self._topic = settings.topics.labeled
        self._label = settings.samples.label
        self._room = writer.room(self._topic)
        self._json = Decoder(SampleSettings())
        self._relabeler = Relabeler(settings)

    def hand_on(self, batch: InputBatch) -> list[InputBatch]:
        self.queue.put(batch)
        return [batch]

    def run(self) -> None:
        with self._lookup:
            for batch in self.queue:
                self._threads.beat()
                if batch:
                    self._threads.retrying(self._write_samples, batch)

    def _write_samples(self, batch: InputBatch) -> None:
        """Sends a sample or a dead letter for each record. A request counts as gone until it is found."""
        labels, problems = self._late_labels(batch.records)
        problems |= batch.problems() | dict.fromkeys(labels, _GONE)
        pending: dict[int, Labeled] = {}
        written = 0
        size = 0
        for row, sample in self._samples(labels):
            if isinstance(sample, Problem):
                problems[row] = sample
                continue
            del problems[row]
            pending[row] = sample
            written += 1
            size += len(sample.value)
            if size > MAX_BYTES:  # A few bytes of feedback can name a request of a megabyte.
                self._await(self._writer.send_all([self._send_of(pending)]))
                pending = {}
                size = 0
        sends = [self._send_of(pending), *self._dead_letters.sends(batch, problems)]
        batch.finish_with(self._writer.send_all(sends))
        self._metrics.late_labels.inc(written)
        self._metrics.skipped.labels("feedback").inc(batch.records.size - written - len(problems))

    def _send_of(self, by_row: dict[int, Labeled]) -> Send:
        samples = [by_row[row] for row in sorted(by_row)]
        return Send(self._topic, Messages.of([each.value for each in samples], [each.key for each in samples]))

    def _await(self, delivery: Future[None]) -> None:
        while not wait([delivery], TICK).done:
            self._threads.beat()
            if self._threads.stopping.is_set():
                raise Stopping
        delivery.result()

    def _late_labels(self, records: Records) -> tuple[dict[int, LateLabel], dict[int, Problem]]:
        """Parses the records into labels and problems, both by row. A tombstone is in neither."""
        labels = {}
        problems = {}
        for row, value in enumerate(records.values.items()):
            found = None if value is None else self._late_label(value, int(records.timestamps[row]))
            if isinstance(found, Problem):
                problems[row] = found
            elif found:
                labels[row] = found
        return labels, problems

    def _late_label(self, value: bytes, timestamp: int) -> LateLabel | Problem:
        try:
            given = self._json.parse(value)
        except ValueError:
            return _MALFORMED
        ref = _REF.fullmatch(str(given.get(REF))) if isinstance(given, dict) else None
        if ref is None:
            return _NO_REF
        given.setdefault("label", given.get(self._label))
        if given["label"] is None and given.get(WEIGHT) != 0:
            return _NO_LABEL
        partition, offset = map(int, ref.groups())
        kept = {key: given[key] for key in ("id", "label", WEIGHT) if key in given}
        return LateLabel(Place(partition, offset), kept, timestamp)

    def _samples(self, labels: dict[int, LateLabel]) -> Iterator[tuple[int, Labeled | Problem]]:
        """Yields the feedback's row and its sample or problem, for each request that is found."""
        rows: dict[Place, list[int]] = {}
        for row, label in labels.items():
            rows.setdefault(label.place, []).append(row)
        for requests in self._lookup.find(rows):
            self._threads.beat()
            for index, request in enumerate(self._relabeler.requests(requests)):
                for row in rows[Place(*requests.position(index))]:
                    yield row, self._sample(request, labels[row])

    def _sample(self, request: Request | None, label: LateLabel) -> Labeled | Problem:
        if request is None:
            return _BAD_REQUEST
        if not request.has_id(label.given.get("id")):
            return _OTHER_ID
        try:
            sample = self._relabeler.labeled(request, label.place.ref, label.given, label.timestamp)
        except UNENCODABLE:
            return _BAD_REQUEST
        return sample if len(sample.key) + len(sample.value) < self._room else _TOO_LARGE
