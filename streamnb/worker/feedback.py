"""Late labels: feedback names a request, which is read back and written whole to the labeled topic."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from streamnb.samples.decoding import Decoder
from streamnb.samples.routing import REF, WEIGHT
from streamnb.samples.tape import Problem
from streamnb.settings import SampleSettings, Settings
from streamnb.transport import Messages, Records, Send, Writer
from streamnb.worker.crew import Crew, Line
from streamnb.worker.dead_letters import DeadLetters
from streamnb.worker.lookup import Lookup, Place
from streamnb.worker.metrics import Metrics
from streamnb.worker.relabeling import Relabeler, rows_of
from streamnb.worker.units import Unit

_NO_REF = Problem("no_ref", 'feedback needs the prediction\'s "_ref", such as "2:10452": add it')
_NO_LABEL = Problem("no_label", 'feedback needs a "label", or "_weight": 0 to retract one: add it')
_GONE = Problem(
    "request_gone",
    "the request at this _ref has left retention, or never was: check the _ref, or keep requests for longer",
)
_UNREADABLE = Problem("bad_request", "the request at this _ref is not a sample, so there is nothing to learn")
_OTHER_ID = Problem("wrong_id", "the request at this _ref has another id than the feedback gives: check both")
_TOO_LARGE = Problem(
    "too_large", "the sample is too large for the labeled topic: raise its max.message.bytes"
)


class Verdict(NamedTuple):
    row: int
    place: Place
    given: dict[str, Any]


class Feedback:
    """A thread of its own that never touches the model, so that reading requests back holds up no answer."""

    def __init__(
        self,
        settings: Settings,
        lookup: Lookup,
        letters: DeadLetters,
        writer: Writer,
        crew: Crew,
        metrics: Metrics,
    ) -> None:
        self.line: Line[Unit] = Line()
        self._lookup, self._letters, self._writer, self._crew, self._metrics = (
            lookup,
            letters,
            writer,
            crew,
            metrics,
        )
        self._topic, self._label = settings.topics.labeled, settings.samples.label
        self._room = writer.room(self._topic)
        self._json, self._requests = Decoder(SampleSettings()), Decoder(settings.samples)
        self._relabeler = Relabeler(settings.samples)

    def run(self) -> None:
        with self._lookup:
            for unit in self.line:
                self._crew.beat()
                if unit:
                    self._crew.patiently(partial(self._teach, unit))

    def _teach(self, unit: Unit) -> None:
        problems: dict[int, Problem] = {}
        verdicts = self._verdicts(unit.records, problems)
        samples = self._samples(verdicts, unit.records)
        outcomes = [(verdict, samples.get(verdict.row, _GONE)) for verdict in verdicts]
        problems |= {verdict.row: found for verdict, found in outcomes if isinstance(found, Problem)}
        taught = [
            (verdict.place.ref.encode(), found) for verdict, found in outcomes if isinstance(found, bytes)
        ]
        messages = Messages.of([value for _, value in taught], [key for key, _ in taught])
        unit.finish_with(
            self._writer.send_all([Send(self._topic, messages), *self._letters.sends(unit, problems)])
        )
        self._metrics.late_labels.inc(len(taught))
        self._metrics.skipped.labels("feedback").inc(unit.records.size - len(taught) - len(problems))

    def _verdicts(self, records: Records, problems: dict[int, Problem]) -> list[Verdict]:
        tape, verdicts = self._json.decode(records.values), []
        tombstones = set(tape.tombstones)
        for row, given in enumerate(rows_of(tape)):
            if row not in tombstones:
                verdict = tape.problems.get(row) or self._verdict(row, given)
                if isinstance(verdict, Problem):
                    problems[row] = verdict
                else:
                    verdicts.append(verdict)
        return verdicts

    def _verdict(self, row: int, given: Any) -> Verdict | Problem:
        match = (
            re.fullmatch(r"([0-9]{1,5}):([0-9]{1,18})", str(given.get(REF)))
            if isinstance(given, dict)
            else None
        )
        if match is None:
            return _NO_REF
        given.setdefault("label", given.get(self._label))
        if given["label"] is None and given.get(WEIGHT) != 0:
            return _NO_LABEL
        return Verdict(row, Place(int(match[1]), int(match[2])), given)

    def _samples(self, verdicts: Iterable[Verdict], feedback: Records) -> dict[int, bytes | Problem]:
        """By the feedback's row, for the requests that were found."""
        by_place: dict[Place, list[Verdict]] = {}
        for verdict in verdicts:
            by_place.setdefault(verdict.place, []).append(verdict)
        samples = {}
        for records in self._lookup.find(by_place):
            self._crew.beat()
            for row, request in enumerate(rows_of(self._requests.decode(records.values))):
                for verdict in by_place[Place(*records.position(row))]:
                    samples[verdict.row] = self._sample(
                        request, verdict, int(feedback.timestamps[verdict.row])
                    )
        return samples

    def _sample(self, request: Any, verdict: Verdict, timestamp: int) -> bytes | Problem:
        if not isinstance(request, dict):
            return _UNREADABLE
        if not self._relabeler.has_id(request, verdict.given.get("id")):
            return _OTHER_ID
        sample = self._relabeler.labeled(request, verdict.place.ref, verdict.given, timestamp)
        return sample if len(sample) + len(verdict.place.ref) < self._room else _TOO_LARGE
