"""Reads packed rows into samples: evidence in columns, with labels, weights and keys, all validated."""

import reprlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamnb.arrays.jit import Bytes, Flags, Hashes
from streamnb.samples.batch import Samples
from streamnb.samples.capture import ABSENT
from streamnb.samples.channels import VALUE, column_of
from streamnb.samples.encoding.encoder import Encoder
from streamnb.samples.encoding.slices import PATIENT, Pace, encoded_slices
from streamnb.samples.extraction import Extractor
from streamnb.samples.faults import NO_FAULT, NOT_A_NUMBER, NOT_AN_OBJECT, ROW_PROBLEMS, not_a_number
from streamnb.samples.filters import apply_filters
from streamnb.samples.flatten import PART_BYTES, SMALL_PART_BYTES, FlatPart, Flattener
from streamnb.samples.labels import as_text, spellings_of
from streamnb.samples.packed import PackedRows, Problem, pack_rows
from streamnb.samples.packed_items import MAP, STRING
from streamnb.samples.paths import FROM_TOP, key_names, path_of, starts_of
from streamnb.samples.precedents import NO_PRECEDENTS, Precedents
from streamnb.samples.reserved import read_explain, read_keys, read_labels, read_tenants, read_times, read_weights
from streamnb.samples.rewriting import cut_down, with_roots_opened, with_visible_text
from streamnb.samples.routing import Plan, Router
from streamnb.samples.unmet_names import Unmet, unmet_classes
from streamnb.samples.vector_leaves import split_off_vectors
from streamnb.samples.vectors import VectorBlock, vectors_of
from streamnb.settings import SampleSettings, Settings

# Repeating these is quicker than `np.full`, which a batch of one would notice.
_NO_LABEL = np.array([-1], np.int32)
_UNIT_WEIGHT = np.array([1.0])

_NO_FIELDS = Problem(
    "no_fields", "the sample has no field to learn from: add one, or check samples.ignore and samples.only"
)


class _Extracted(NamedTuple):
    """A batch that has its evidence, and is not yet validated."""

    samples: Samples
    readable: FlatPart
    """What the evidence was read from."""
    blocks: list[VectorBlock]


class SampleReader:
    """Flattens, extracts and validates batches by one set of settings. It needs no model.

    Texts get vectors only if it is given an `encoder`, as it is by `Model.reader`.
    """

    def __init__(
        self, settings: Settings, precedents: Precedents = NO_PRECEDENTS, encoder: Encoder | None = None
    ) -> None:
        samples = settings.samples
        blended = settings.model.scoring == "auto"
        distinct = blended or settings.model.text in ("binary", "bernoulli")
        self._settings = settings
        self._encoder = encoder
        self._root = samples.root
        self._names_to_root = [FROM_TOP + path for path in starts_of(samples.root)]
        self._key_names = key_names(samples)
        self._has_html = "html" in samples.fields.values()
        self._class_spellings = spellings_of(precedents.classes)
        self._ignored_tenants = set(map(as_text, samples.ignore_tenants))
        self._router = Router(samples, settings.predictions.echo, precedents)
        self._flattener = Flattener(samples, keeps_places=self._router.needs_places)
        self._extractor = Extractor(blended=blended, distinct=distinct, max_fields=samples.max_fields)
        self._listed_categories = {
            name: _hash_categories(samples, name, kind)
            for name, kind in samples.fields.items()
            if isinstance(kind, list)
        }

    def read(
        self, packed: PackedRows, *, labeled: bool, is_tight: Callable[[], bool] = lambda: False, pace: Pace = PATIENT
    ) -> Iterator[Samples]:
        """Reads the rows in order, in as many batches as it takes to bound the memory of each.

        A batch can take 30 times its bytes, so batches are small while memory `is_tight`.
        The `pace` matters only with an encoder.
        """
        waiting = [packed]
        while waiting:
            packed = waiting.pop()
            must_be_small = packed.data.size > SMALL_PART_BYTES and is_tight()
            part = self._flattener.flatten(packed, SMALL_PART_BYTES if must_be_small else PART_BYTES)
            if part.rest:
                waiting.append(part.rest)
            found = self._read_part(part)
            if isinstance(found, PackedRows):
                waiting.append(found)
                continue
            samples = self._validated(found.samples, part, labeled)
            if self._encoder:
                is_wanted = _needs_evidence(samples, labeled)
                yield from encoded_slices(samples, found.readable, found.blocks, is_wanted, self._encoder, pace)
            else:
                yield samples

    def unmet_names(self, classes: Sequence[str]) -> list[Unmet]:
        """The names in the settings that neither the samples so far nor these classes have."""
        return [*self._router.unmet.fields(), *unmet_classes(self._settings, classes)]

    def _read_part(self, part: FlatPart) -> _Extracted | PackedRows:
        """Extracts a part's evidence, or else rewrites some of its rows, so that it must be read again."""
        if np.count_nonzero(part.faults):
            is_past_limit = part.faults > NOT_AN_OBJECT
            is_past_limit[list(part.packed.problems)] = False
            if is_past_limit.any():
                return cut_down(part, is_past_limit, self._router.captured.values())
        plan = self._router.plan(part.names)
        if plan.opens_vectors and self._flattener.open_vectors():
            return part.packed
        extracted = self._extract(part, plan)
        for name in self._names_to_root:
            capture = extracted.samples.capture(name)
            if capture and (rewritten := with_roots_opened(part, capture.kinds() == STRING, self._root)):
                return rewritten
        return extracted

    def _validated(self, samples: Samples, part: FlatPart, labeled: bool) -> Samples:
        """Runs the checks in the order of their precedence, since a row keeps its first problem."""
        retracted = apply_filters(samples, labeled=labeled)
        if part.packed.tombstones:
            part.faults[part.packed.tombstones] = NO_FAULT
        _refuse_faults(samples, part.faults)
        if self._settings.samples.tenant:
            self._read_tenants(samples)
        for name, listed in self._listed_categories.items():
            _refuse_unlisted(samples, name, listed)
        if labeled:
            self._finish_labeled(samples, retracted)
        else:
            self._finish_requests(samples)
        return samples

    def _extract(self, part: FlatPart, plan: Plan) -> _Extracted:
        packed = part.packed
        readable = with_visible_text(part, plan.routes) if self._has_html else part
        readable, blocks = split_off_vectors(readable, plan.routes) if plan.has_vectors else (readable, [])
        evidence, has_times, unchanged = self._extractor.extract(readable, plan.routes, len(plan.slots))
        if np.count_nonzero(has_times) and self._router.expect_times(plan, has_times):
            return self._extract(part, self._router.plan(part.names))
        skipped = np.zeros(packed.size, np.bool_)
        if packed.tombstones:
            skipped[packed.tombstones] = True
        problems = dict(packed.problems)
        vectors = vectors_of(packed.size, blocks) if blocks else None
        samples = Samples(
            packed.size, evidence, problems, skipped, self._settings, packed, part.leaves, plan, unchanged, vectors
        )
        return _Extracted(samples, readable, blocks)

    def _read_tenants(self, samples: Samples) -> None:
        samples.tenants, samples.tenant_names = read_tenants(samples, self._ignored_tenants)
        name = self._settings.samples.tenant
        message = f"the record has no {name!r}: add it, or name the right field in samples.tenant"
        samples.refuse(samples.tenants < 0, Problem("no_tenant", message))

    def _finish_requests(self, samples: Samples) -> None:
        samples.labels = _NO_LABEL.repeat(samples.size)
        samples.label_names = []
        samples.weights = _UNIT_WEIGHT.repeat(samples.size)
        if self._root:
            self._refuse_rootless(samples, ~samples.skipped)
        samples.explain = read_explain(samples)

    def _finish_labeled(self, samples: Samples, retracted: Flags | None) -> None:
        """Reads what each row teaches: its weight, time, key and label."""
        weights = read_weights(samples)
        samples.weights = _UNIT_WEIGHT.repeat(samples.size) if weights is None else weights
        if retracted is not None:
            samples.weights[retracted] = 0
        samples.times = read_times(samples)
        samples.read_at = 1000 * time.time()
        samples.keys = read_keys(samples, self._key_names)
        teaches = samples.weights > 0
        if self._root:
            self._refuse_rootless(samples, teaches)
        samples.labels, samples.label_names = read_labels(samples, teaches, self._class_spellings)
        samples.refuse(teaches & (samples.evidence.field_counts == 0), _NO_FIELDS)
        _blank_unusable(samples, teaches)

    def _refuse_rootless(self, samples: Samples, needs_root: Flags) -> None:
        root = samples.capture(FROM_TOP + self._root)
        rootless = needs_root & (root.kinds() < MAP) if root else needs_root
        samples.refuse(rootless, Problem("no_root", f"the message has no object at {self._root!r}: check samples.root"))


def _hash_categories(settings: SampleSettings, name: str, values: list[Any]) -> Hashes:
    """The tokens of a field's listed categories, found by reading a sample that has them all."""
    texts = [value if isinstance(value, str) else as_text(value) for value in values]
    reader = SampleReader(Settings(samples=replace(settings, fields={name: "category"})))
    tokens = next(reader.read(pack_rows([{path_of(name, settings.root): texts}]), labeled=False)).evidence.tokens
    return tokens.hashes[: tokens.starts[-1]]


def _needs_evidence(samples: Samples, labeled: bool) -> Flags:
    """The rows that will be learned or answered."""
    if labeled:
        return samples.labels >= 0
    is_answered = ~samples.skipped
    is_answered[list(samples.problems)] = False
    return is_answered


def _refuse_faults(samples: Samples, faults: Bytes) -> None:
    """Refuses the rows in which a kernel found a fault."""
    for row in faults.nonzero()[0].tolist():
        if samples.skipped[row]:
            continue
        if faults[row] == NOT_A_NUMBER:
            problem = not_a_number(samples.plan.fields[samples.evidence.faulty_fields[row]])
        else:
            problem = ROW_PROBLEMS[faults[row]]
        samples.problems.setdefault(row, problem)


def _refuse_unlisted(samples: Samples, name: str, listed: Hashes) -> None:
    """Refuses the rows whose field `name` has a category that is not `listed`."""
    if name not in samples.plan.fields:
        return
    tokens = samples.evidence.tokens
    column = column_of(samples.plan.fields.index(name), VALUE)
    in_column = (tokens.columns[: tokens.starts[-1]] == column).nonzero()[0]
    unlisted = in_column[~np.isin(tokens.hashes[in_column], listed)]
    rows = tokens.starts.searchsorted(unlisted, "right") - 1
    for row, value in zip(rows.tolist(), samples.evidence.spellings.of_each(unlisted), strict=True):
        if not samples.skipped[row]:
            message = f"{reprlib.repr(value)} is not a category of {name!r}: list it in samples.fields"
            samples.problems.setdefault(row, Problem("wrong_type", message))


def _blank_unusable(samples: Samples, teaches: Flags) -> None:
    """Skips the rows that neither teach nor retract, and clears the label and key of each skipped or refused row."""
    does_nothing = ~teaches
    if samples.keys is not None:
        does_nothing &= samples.keys == ABSENT
    samples.skipped |= does_nothing
    refused = list(samples.problems)
    unusable = samples.skipped.copy()
    unusable[refused] = True
    samples.skipped[refused] = False
    samples.labels[unusable | ~teaches] = -1
    if samples.keys is not None:
        samples.keys[unusable] = ABSENT
