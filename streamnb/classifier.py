"""The library: the worker's own model, for dicts and data frames."""

import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from streamnb.errors import BadSample
from streamnb.files.columns import rows_of
from streamnb.model import Description, Model
from streamnb.model.answers.prediction import Prediction, predictions_of
from streamnb.process import one_blas_thread
from streamnb.samples.batch import Positions, Samples
from streamnb.samples.packed import PackedRows, Problem, pack_rows
from streamnb.samples.reader import SampleReader
from streamnb.samples.unmet_names import Reminder
from streamnb.settings import SampleSettings, Settings, settings_from
from streamnb.settings.loading import TYPES
from streamnb.snapshots import load_model, save_model
from streamnb.snapshots.format import VERSION
from streamnb.snapshots.migrations import migrate

__all__ = ["Classifier", "Prediction"]

BATCH = 10_000
BATCH_BYTES = 32 * 2**20
"""Larger inputs are read in parts, to bound the memory that reading takes."""

_SECTIONS = {key.partition(".")[2]: key for key in TYPES if key.startswith(("samples.", "model.", "predictions."))}


class Classifier:
    """The model, for a program's own use. Its keywords are the keys of [model], [samples] and [predictions]."""

    def __init__(self, **settings: Any) -> None:
        self._adopt(Model(_settings(settings)))

    def _adopt(self, model: Model) -> None:
        self._model = model
        self._reminder = Reminder(lambda: self._reader.unmet_names(model.classes))
        self._last_time = 0

    @cached_property
    def _reader(self) -> SampleReader:
        """Made for the first sample, so that nothing else waits for an encoder."""
        return self._model.reader()

    @property
    def classes(self) -> list[str]:
        """The classes that have samples, the commonest first."""
        return list(self._model.class_weights())

    @property
    def learned(self) -> int:
        return self._model.learned

    def learn(self, samples: Any, *, skip_bad: bool = False) -> dict[int, str]:
        """Learns a dict, dicts, or a pandas or polars frame.

        A bad sample raises BadSample, and then none of the call's samples is learned. With `skip_bad`
        the others are learned, and what was wrong with each bad one is returned by its index.
        """
        batches: Iterable[tuple[int, Samples]] = self._read(samples, labeled=True)
        if not skip_bad:
            batches = list(batches)
            self._refuse_bad(batches)
        problems: dict[int, str] = {}
        learned_before = self.learned
        for first, batch in batches:
            result = self._model.learn(batch, self._positions(batch))
            problems |= {first + row: problem.message for row, problem in sorted(result.problems.items())}
        for warning in self._reminder.after(self.learned - learned_before):
            warnings.warn(warning, stacklevel=2)
        return problems

    def predict(self, samples: Any, top: int | None = ...) -> list[Prediction]:  # type: ignore[assignment]
        """One prediction for each sample. `top` is how many probabilities to give; None gives all."""
        if isinstance(top, int) and top < 0:
            raise ValueError("top must be None, or a number from 0 on")
        self._tune()
        predictions: list[Prediction] = []
        for _, batch in self._read(samples, labeled=False):
            predictions += predictions_of(batch, self._model.predict(batch, top))
        return predictions

    def merge(self, other: "Classifier") -> Self:
        """Adds all that `other` has learned."""
        with one_blas_thread():
            self._model.merge(other._model)
        vars(self).pop("_reader", None)  # The model may have new precedents.
        return self

    def describe(self, tokens: int = 10) -> Description:
        """The classes, the fields with their worth, and each class's most telling tokens."""
        return self._model.describe(tokens)

    def save(self, path: str | PathLike[str], *, keep_samples: bool = False) -> None:
        with one_blas_thread():
            # Saving fits and tidies a model, which would shift this one's later fits.
            save_model(self._model.copy(), Path(path), keep_samples=keep_samples)

    @classmethod
    def load(cls, path: str | PathLike[str], **settings: Any) -> Self:
        """Keywords replace the saved settings, if they do not change what was learned."""
        classifier = cls.__new__(cls)
        model = load_model(Path(path))
        if settings:
            model = Model.restore(model.state(keep_samples=True), _settings(settings, model.settings))
        classifier._adopt(model)
        return classifier

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (deepcopy(self._model.state(keep_samples=True)), VERSION)

    def _tune(self) -> None:
        if self._model.needs_tuning:
            with one_blas_thread():
                self._model.tune()

    def _read(self, samples: Any, *, labeled: bool) -> Iterator[tuple[int, Samples]]:
        rows = iter(_rows(samples, self._model.settings.samples))
        first = 0
        while batch := list(islice(rows, BATCH)):
            for packed in _packed_parts(batch):
                for part in self._reader.read(packed, labeled=labeled):
                    yield first, part
                    first += part.size

    def _refuse_bad(self, batches: list[tuple[int, Samples]]) -> None:
        problems: dict[int, Problem] = {
            first + row: problem for first, batch in batches for row, problem in batch.problems.items()
        }
        if problems:
            more = f" ({len(problems) - 1:,} more are bad too)" if len(problems) > 1 else ""
            raise BadSample(
                f"nothing was learned, because of sample {min(problems)}{more}: {problems[min(problems)].message}"
            )
        if problem := self._model.class_problem(name for _, batch in batches for name in batch.label_names):
            raise BadSample(f"nothing was learned, because {problem.message}")

    def _positions(self, batch: Samples) -> Positions | None:
        """Gives the present to the samples that do not tell their time, if anything depends on it."""
        if not isinstance(self._model.settings.model.half_life, str):
            return None
        self._last_time = max(self._last_time, time.time_ns() // 10**6)
        zeros = np.zeros(batch.size, np.int64)
        return Positions(zeros, self._model.learned + np.arange(batch.size), zeros + self._last_time)


def _restored(state: dict[str, Any], version: int = 1) -> Classifier:
    """Unpickles a classifier. Pickles name this function, and those of format 1 give no version."""
    classifier = Classifier.__new__(Classifier)
    classifier._adopt(Model.restore(migrate(state, version, "the pickle")))
    return classifier


def _settings(keywords: dict[str, Any], base: Settings | None = None) -> Settings:
    """Puts each keyword in its section. An unknown one goes to [model], to be refused by name."""
    tables = msgspec.to_builtins(base or Settings())
    for keyword, value in keywords.items():
        section, _, key = _SECTIONS.get(keyword, f"model.{keyword}").partition(".")
        tables[section][key] = value
    return settings_from(tables)


def _rows(samples: Any, settings: SampleSettings) -> Iterable[Any]:
    """The dicts in whatever the caller passed."""
    if isinstance(samples, list):
        return samples
    if isinstance(samples, Mapping):
        return [samples]
    if hasattr(samples, "columns"):  # pandas or polars
        columns = (column for _, column in samples.items()) if hasattr(samples, "items") else samples.iter_columns()
        return rows_of(list(map(str, samples.columns)), (column.to_list() for column in columns), settings)
    if isinstance(samples, str | bytes) or not isinstance(samples, Iterable):
        raise BadSample(
            f'samples are dicts such as {{"text": "win cash"}} or a data frame, not {type(samples).__name__}'
        )
    return samples


def _packed_parts(rows: list[Any]) -> Iterator[PackedRows]:
    """Packs the rows, in parts of about BATCH_BYTES at most."""
    packed = pack_rows(rows)
    step = max(len(rows) * BATCH_BYTES // packed.data.size, 1)
    if step >= len(rows):
        yield packed
    else:
        for first in range(0, len(rows), step):
            yield from _packed_parts(rows[first : first + step])
