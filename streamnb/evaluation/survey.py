"""What one pass over a file's labels shows: the classes, whether they are sorted, and a sample of the rows."""

from dataclasses import dataclass

import numpy as np

from streamnb.arrays.jit import Ints
from streamnb.evaluation.leaks import RowSample
from streamnb.files import Block
from streamnb.samples.advice import advice
from streamnb.samples.batch import Samples
from streamnb.samples.reader import SampleReader
from streamnb.settings import Settings


@dataclass(slots=True)
class ClassRows:
    """How many rows one class has, and where in the file they lie."""

    rows: int = 0
    places: float = 0
    """The sum of its rows' places among all labeled rows."""


class Survey:
    """Counts the labels of a file as its blocks go by, for up to `model.max_classes` classes."""

    def __init__(self, settings: Settings, reader: SampleReader | None = None) -> None:
        self.settings = settings
        self.rows = 0
        """How many rows have a label."""
        self.classes: dict[str, ClassRows] = {}
        self.sample = RowSample()
        self.reader = reader or SampleReader(settings)
        """The blocks are to be read with this, so that it meets their names."""
        self.advice: list[str] = []
        self._runs = 0
        """How many runs of equal labels there are."""
        self._last: str | None = None

    def add(self, block: Block, samples: Samples) -> None:
        rows = np.flatnonzero(samples.labels >= 0)
        if rows.size:
            if not self.rows:
                self.advice = advice(samples)
            labels = samples.labels[rows].astype(np.int64)
            names = samples.label_names
            self._count(labels, names)
            self.sample.add(block.take(rows), labels, names)

    def _count(self, labels: Ints, names: list[str]) -> None:
        counts = np.bincount(labels)
        places = np.bincount(labels, np.arange(self.rows, self.rows + labels.size))
        for label in np.flatnonzero(counts).tolist():
            if names[label] in self.classes or len(self.classes) < self.settings.model.max_classes:
                counted = self.classes.setdefault(names[label], ClassRows())
                counted.rows += int(counts[label])
                counted.places += float(places[label])
        self._runs += int(np.count_nonzero(np.diff(labels)))
        if names[labels[0]] != self._last:
            self._runs += 1
        self._last = names[labels[-1]]
        self.rows += labels.size

    @property
    def sorted_by_label(self) -> bool:
        """Whether each class has a stretch of the file to itself, or two, as when sorted files are joined.

        Drift and streaks move the classes' mean places apart only a little, and sorting as far as they go.
        """
        counts = np.array([each.rows for each in self.classes.values()], float)
        places = np.array([each.places for each in self.classes.values()], float)
        shares = counts / max(self.rows, 1)
        runs_by_chance = 1 + self.rows * (1 - shares @ shares)
        if counts.size < 2 or self._runs > runs_by_chance / 3:
            return False
        from_middle = (places / counts + 0.5) / self.rows - 0.5  # Each class's mean place, from -0.5 to 0.5.
        variance = shares @ from_middle**2
        variance_if_sorted = (1 - (shares**3).sum()) / 12
        return bool(variance / variance_if_sorted > 0.9 or self._runs <= 2 * counts.size)
