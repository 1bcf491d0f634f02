"""What one pass over a file's labels shows: their order, odd classes, and columns that give them away."""

import shlex
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from streamnb.arrays.jit import Ints
from streamnb.evaluation.leaks import leaking_columns
from streamnb.files import Block
from streamnb.files.cells import MISSING
from streamnb.files.names import listed
from streamnb.model import Model
from streamnb.samples.batch import Samples
from streamnb.settings import Settings

SAMPLE_ROWS = 1000
SAMPLE_ROW_BYTES = 2**15


@dataclass(slots=True)
class ClassRows:
    rows: int = 0
    places: float = 0
    """The sum of its rows' places among all labeled rows."""


class Survey:
    def __init__(self, settings: Settings) -> None:
        self.rows = 0
        """Those that have a label."""
        self.classes: dict[str, ClassRows] = {}
        self._settings = settings
        self._runs = 0
        self._last: str | None = None
        self._random = np.random.default_rng(0)
        self._sample: list[tuple[float, str, bytes]] = []
        """The rows that drew the lowest lots, with their labels."""

    def add(self, block: Block, samples: Samples) -> None:
        rows = np.flatnonzero(samples.labels >= 0)
        if rows.size:
            labels = samples.labels[rows].astype(np.int64)
            names = samples.label_names
            self._count(labels, names)
            self._draw(block.take(rows), labels, names)

    def _count(self, labels: Ints, names: list[str]) -> None:
        counts = np.bincount(labels)
        places = np.bincount(labels, np.arange(self.rows, self.rows + labels.size))
        for label in np.flatnonzero(counts).tolist():
            if names[label] in self.classes or len(self.classes) < self._settings.model.max_classes:
                counted = self.classes.setdefault(names[label], ClassRows())
                counted.rows += int(counts[label])
                counted.places += float(places[label])
        self._runs += int(np.count_nonzero(np.diff(labels))) + (names[labels[0]] != self._last)
        self._last = names[labels[-1]]
        self.rows += labels.size

    def _draw(self, block: Block, labels: Ints, names: list[str]) -> None:
        lots = self._random.random(block.size)
        highest = self._sample[-1][0] if len(self._sample) == SAMPLE_ROWS else 1
        drawn = np.flatnonzero((lots < highest) & (block.values.lengths <= SAMPLE_ROW_BYTES))
        drawn = drawn[np.argsort(lots[drawn])[:SAMPLE_ROWS]].tolist()
        self._sample += [(float(lots[row]), names[labels[row]], block.values.item(row) or b"") for row in drawn]
        self._sample.sort()
        del self._sample[SAMPLE_ROWS:]

    @property
    def sorted_by_label(self) -> bool:
        """Whether each class has a stretch of the file to itself, or two, as when sorted files are joined.

        Drift and streaks move the classes' mean places apart only a little, and sorting as far as they go.
        """
        counts, places = np.array([(each.rows, each.places) for each in self.classes.values()]).reshape(-1, 2).T
        shares = counts / max(self.rows, 1)
        runs_by_chance = 1 + self.rows * (1 - shares @ shares)
        if counts.size < 2 or self._runs > runs_by_chance / 3:
            return False
        # The variance of the mean places, as a share of what it would be after sorting.
        spread = 12 * shares @ ((places / counts + 0.5) / self.rows - 0.5) ** 2 / (1 - (shares**3).sum())
        return bool(spread > 0.9 or self._runs <= 2 * counts.size)

    def warnings(self, model: Model) -> list[str]:
        return [*self._giveaways(model), *self._lookalike_classes(), *self._stray_classes(), *self._scattered()]

    def _giveaways(self, model: Model) -> list[str]:
        suspects = leaking_columns([(label, row) for _, label, row in self._sample], self._settings.samples)
        return [
            f"The column {name!r} alone gives the label away. If it is a row number, a copy of the label or "
            "known only afterwards, the model will fail on new rows: "
            f"leave it out with --ignore {shlex.quote(name)}"
            for name in suspects
            if name in model.field_names
        ]

    def _lookalike_classes(self) -> list[str]:
        spellings = defaultdict(list)
        for name in self.classes:
            spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
        return [
            f"The labels {listed(names)} are separate classes: if they mean the same, spell them alike."
            for names in spellings.values()
            if len(names) > 1
        ]

    def _scattered(self) -> list[str]:
        lonely = sum(each.rows == 1 for each in self.classes.values())
        if lonely < max(20, len(self.classes) / 2):
            return []
        label = self._settings.samples.label
        return [f"Most labels occur only once. If {label!r} is an id, text or amount, choose another --label."]

    def _stray_classes(self) -> list[str]:
        common = self.rows >= 20 * len(self.classes)
        strays = [name for name, each in self.classes.items() if (each.rows == 1 and common) or name in MISSING]
        if not strays:
            return []
        return [
            f"{listed(strays, 10)} may be no class, but a typo, a missing label, a header or a total: "
            "if so, remove those rows."
        ]
