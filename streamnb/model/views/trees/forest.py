"""What the trees have fitted, and how that is merged, saved and loaded."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from streamnb.arrays.jit import Bytes, Flags, Int32s, Ints, Singles
from streamnb.model.numbering import Kept, Renumbering, Shape, numbers_after
from streamnb.model.saved import Saved, State
from streamnb.model.views.trees.grown import Grown
from streamnb.model.views.trees.inputs import GAP, Inputs
from streamnb.model.views.trees.landmarks import Landmarks
from streamnb.model.views.view import Parameters

USUAL_GAPS = 20
"""From this many gaps in an input on, the trees have learned what one means."""


class NoForest(Parameters):
    """What the view has where trees gain nothing."""

    def merged(self, other: Parameters, renumbering: Renumbering, shape: Shape, share: float) -> Parameters:
        return other.renumbered(renumbering, shape) if isinstance(other, Forest) else self

    def loaded(self, saved: Saved, shape: Shape) -> "Forest":
        inputs = Inputs.load(saved.part("inputs"), shape.fields)
        classes = saved.indexes("classes", np.int32, None, below=shape.classes)
        saved.require("trees", classes.size and inputs.fields.size, "they have no class or no input")
        return Forest(
            inputs,
            saved.array("needs_value", np.bool_, inputs.fields.size),
            classes,
            Grown.load(saved.part("trees"), inputs.fields.size, classes.size),
            Landmarks.load(saved.part("landmarks"), shape.classes),
        )


@dataclass(frozen=True, eq=False)
class Forest(Parameters):
    """Trees, with what they have met."""

    inputs: Inputs
    needs_value: Flags  # [inputs] whether they have met too few gaps in it
    classes: Int32s  # [met] the class of each of a leaf's scores
    grown: Grown
    landmarks: Landmarks

    @classmethod
    def of(cls, inputs: Inputs, codes: Bytes, classes: Ints, grown: Grown, landmarks: Landmarks) -> Self:
        """Keeps only the inputs that the trees use. `codes` [inputs, rows] is what they were grown on."""
        used = np.unique(grown.inputs).astype(np.int64)
        needs_value = np.count_nonzero(codes[used] == GAP, axis=1) < USUAL_GAPS
        grown = grown._replace(inputs=numbers_after(used, inputs.fields.size)[grown.inputs])
        return cls(inputs.only(used), needs_value, classes.astype(np.int32), grown, landmarks)

    @cached_property
    def nbytes(self) -> int:
        return self.grown.nbytes + self.landmarks.nbytes + sum(np.asarray(array).nbytes for array in self.inputs)

    def reindexed(self, kept: Kept) -> Parameters:
        """Trees that have met a class which is gone are gone too."""
        if not np.isin(self.classes, kept.classes).all():
            return NoForest()
        fields = max(kept.fields.max(initial=0), self.inputs.fields.max()) + 1
        spreads = self.landmarks.spreads
        return replace(
            self,
            inputs=self.inputs.renumbered(numbers_after(kept.fields, fields)),
            classes=np.searchsorted(kept.classes, self.classes).astype(np.int32),
            landmarks=self.landmarks._replace(spreads=spreads[:, kept.classes[kept.classes < spreads.shape[1]]]),
        )

    def merged(self, other: Parameters, renumbering: Renumbering, shape: Shape, share: float) -> "Forest":
        """The forest of the model with more samples."""
        return other.renumbered(renumbering, shape) if isinstance(other, Forest) and share > 0.5 else self

    def renumbered(self, renumbering: Renumbering, shape: Shape) -> Self:
        spreads = np.zeros((self.landmarks.hashes.size, shape.classes), np.float32)
        spreads[:, renumbering.classes[: self.landmarks.spreads.shape[1]]] = self.landmarks.spreads
        return replace(
            self,
            inputs=self.inputs.renumbered(renumbering.fields),
            classes=renumbering.classes[self.classes],
            landmarks=self.landmarks._replace(spreads=spreads),
        )

    def state(self) -> State:
        return {
            "inputs": self.inputs.state(),
            "needs_value": self.needs_value,
            "classes": self.classes,
            "trees": self.grown.state(),
            "landmarks": self.landmarks.state(),
        }

    def scores(self, codes: Bytes) -> Singles:
        return self.grown.scores(codes, self.inputs.is_category, self.needs_value)
