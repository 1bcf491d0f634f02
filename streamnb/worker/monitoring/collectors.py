"""Metrics that take a whole batch in one call, which prometheus_client's own do not."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamnb.arrays.jit import Floats, Int32s
from streamnb.text import printable

MAX_CLASSES = 200
OTHER_CLASSES = "(other)"


class BatchHistogram(Collector):
    """A histogram that observes a whole array at once, from any thread."""

    def __init__(self, name: str, help: str, bounds: Sequence[float], registry: CollectorRegistry) -> None:
        self._name = name
        self._help = help
        self._bounds = np.array([*bounds, np.inf])
        self._counts = np.zeros(self._bounds.size, np.int64)
        self._sum = 0.0
        self._lock = threading.Lock()
        registry.register(self)

    def observe(self, values: Floats) -> None:
        counts = np.bincount(self._bounds.searchsorted(values), minlength=self._bounds.size)
        with self._lock:
            self._counts += counts
            self._sum += float(values.sum())

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            counts = self._counts.cumsum().tolist()
            total = self._sum
        buckets = zip(map(floatToGoString, self._bounds.tolist()), counts, strict=True)
        yield HistogramMetricFamily(self._name, self._help, buckets=list(buckets), sum_value=total)


class ClassNames:
    """Gives the first classes to be seen a series of their own, the same ones in every metric."""

    def __init__(self) -> None:
        self.shown: dict[str, None] = {}

    def series(self, name: str) -> str:
        name = printable(name)
        if len(self.shown) < MAX_CLASSES:
            self.shown.setdefault(name)
        return name if name in self.shown else OTHER_CLASSES


class ClassCounter(Collector):
    """A counter with a series for each class. One thread at a time may add.

    A class that any such counter has seen is 0 in the others.
    """

    def __init__(self, name: str, help: str, names: ClassNames, registry: CollectorRegistry) -> None:
        self._name = name
        self._help = help
        self._names = names
        self._totals: dict[str, float] = {}
        registry.register(self)

    def add(self, classes: Sequence[str], indexes: Int32s, weights: Floats | None = None) -> None:
        """Adds 1, or its weight, to the class of each index. An index of -1 counts for no class."""
        totals = np.bincount(indexes + 1, weights)[1:]
        for index in totals.nonzero()[0].tolist():
            series = self._names.series(classes[index])
            self._totals[series] = self._totals.get(series, 0.0) + float(totals[index])

    def collect(self) -> Iterable[Metric]:
        family = CounterMetricFamily(self._name, self._help, labels=["class"])
        for series, total in (dict.fromkeys(self._names.shown.copy(), 0.0) | self._totals).items():
            family.add_metric([series], total)
        yield family


class Readings(Collector):
    """A counter or gauge with one label, whose values are read from their owner at each scrape."""

    def __init__(
        self, name: str, help: str, label: str, read: Callable[[], Mapping[str, float]], registry: CollectorRegistry
    ) -> None:
        self._name = name
        self._help = help
        self._label = label
        self._read = read
        registry.register(self)

    def collect(self) -> Iterable[Metric]:
        kind = CounterMetricFamily if self._name.endswith("_total") else GaugeMetricFamily
        family = kind(self._name, self._help, labels=[self._label])
        for series, value in self._read().items():
            family.add_metric([series], value)
        yield family
