"""The weights that blend the views, and all else that a fit gives."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays.growing import padded
from streamnb.arrays.jit import Floats
from streamnb.model.numbering import NOWHERE, Kept, Renumbering, Shape
from streamnb.model.saved import Saved, State
from streamnb.model.scoring.norms import Norms
from streamnb.model.views.view import Corrector, Makeup, Parameters, View, ViewWeights

MAX_WEIGHT = 1e12


class Blend(NamedTuple):
    """A weight for each view and field. Its arrays never change."""

    general: Floats  # [views] the weight of a view without a channel, and of a field that appears after the fit
    by_field: Floats  # [views, fields]
    bias: Floats  # [classes]
    noise: float = 0.0
    """The share of labels that no evidence explains, and so of each answer that is left to the prior."""
    yielded: float = 0.0
    """The share of their say that the other views give up in a row that a corrector judges."""

    def resized(self, shape: Shape) -> "Blend":
        by_field = padded(self.by_field, (self.general.size, shape.fields), self.general[:, None])
        return self._replace(by_field=by_field, bias=padded(self.bias, (shape.classes,)))

    def reindexed(self, kept: Kept) -> "Blend":
        classes, fields = kept.within(Shape(self.bias.size, self.by_field.shape[1]))
        return self._replace(by_field=self.by_field.take(fields, axis=1), bias=self.bias[classes])

    def merged(self, other: "Blend", renumbering: Renumbering, share: float, field_shares: Floats) -> "Blend":
        """The average. The other has `share` of all samples, and `field_shares` of those with each of its fields."""
        is_kept = renumbering.fields != NOWHERE
        fields = renumbering.fields[is_kept]
        by_field = self.by_field.copy()
        by_field[:, fields] += field_shares[is_kept] * (other.by_field[:, is_kept] - by_field[:, fields])
        bias = (1 - share) * self.bias
        bias[renumbering.classes] += share * other.bias
        general = self.general + share * (other.general - self.general)
        noise = self.noise + share * (other.noise - self.noise)
        return Blend(general, by_field, bias, noise, self.yielded + share * (other.yielded - self.yielded))

    def state(self, views: tuple[View, ...]) -> State:
        weights: State = {}
        for view, general, by_field in zip(views, self.general.tolist(), self.by_field, strict=True):
            weights[view.name] = {"general": general, "by_field": None if view.channel is None else by_field}
        return {"weights": weights, "bias": self.bias, "noise": self.noise, "yielded": self.yielded}

    @classmethod
    def load(cls, saved: Saved, views: tuple[View, ...], shape: Shape) -> "Blend":
        """A view that is newer than the snapshot has the weight 0 until the next fit."""
        weights = saved.part("weights")
        weights.allow_only("view", {view.name for view in views})
        general = np.zeros(len(views))
        by_field = np.zeros((len(views), shape.fields))
        for index, view in enumerate(views):
            if weights.has(view.name):
                own = weights.part(view.name)
                general[index] = own.number("general", -MAX_WEIGHT, MAX_WEIGHT)
                if view.channel is not None:
                    by_field[index] = own.floats("by_field", shape.fields, low=-MAX_WEIGHT, high=MAX_WEIGHT)
        bias = saved.floats("bias", shape.classes, low=-MAX_WEIGHT, high=MAX_WEIGHT)
        yielded = saved.number("yielded", -MAX_WEIGHT, 1) if saved.has("yielded") else 0.0
        return cls(general, by_field, bias, saved.number("noise", 0, 1), yielded)


class Fit(NamedTuple):
    """What a fit gives. It never changes, so other threads may read it."""

    views: tuple[View, ...]
    parameters: tuple[Parameters, ...]  # of each view
    whole: Blend
    partial: Blend  # for requests that lack a field which nearly every sample had
    rows: int = 0  # of the pool that it was fitted on
    norms: Norms = Norms.unfitted()

    @classmethod
    def unfitted(cls, views: tuple[View, ...], blend: Blend | None = None) -> "Fit":
        """With the views' starting weights, unless a `blend` is given."""
        if blend is None:
            blend = Blend(starting_weights(views, Makeup()), np.zeros((len(views), 0)), np.zeros(0))
        return cls(views, tuple(view.unfitted for view in views), blend, blend)

    @property
    def nbytes(self) -> int:
        return sum(parameters.nbytes for parameters in self.parameters)

    def view_weights(self, blend: Blend) -> dict[View, ViewWeights]:
        """Each view's weights in one of its blends. All go to one slot, which is the answer."""
        slots = np.zeros(max(blend.by_field.shape[1], 1), np.int32)
        weights = {}
        for index, (view, parameters) in enumerate(zip(self.views, self.parameters, strict=True)):
            values = blend.general[index : index + 1] if view.channel is None else blend.by_field[index]
            weights[view] = ViewWeights(values, slots[: values.size], parameters)
        return weights

    def uncorrected(self) -> "Fit":
        """For other statistics than those that it was fitted on, whose errors the correctors do not know."""
        pairs = zip(self.views, self.parameters, strict=True)
        return self._replace(
            parameters=tuple(view.unfitted if isinstance(view, Corrector) else own for view, own in pairs)
        )

    def resized(self, shape: Shape) -> "Fit":
        return self._replace(
            whole=self.whole.resized(shape), partial=self.partial.resized(shape), norms=self.norms.resized(shape.fields)
        )

    def reindexed(self, kept: Kept) -> "Fit":
        return self._replace(
            parameters=tuple(parameters.reindexed(kept) for parameters in self.parameters),
            whole=self.whole.reindexed(kept),
            partial=self.partial.reindexed(kept),
            norms=self.norms.reindexed(kept),
        )

    def merged(self, other: "Fit", renumbering: Renumbering, shape: Shape, share: float, field_shares: Floats) -> "Fit":
        pairs = zip(self.parameters, other.parameters, strict=True)
        return Fit(
            self.views,
            tuple(mine.merged(theirs, renumbering, shape, share) for mine, theirs in pairs),
            self.whole.merged(other.whole, renumbering, share, field_shares),
            self.partial.merged(other.partial, renumbering, share, field_shares),
            max(self.rows, other.rows),
            self.norms.merged(other.norms, renumbering.fields, share),
        )

    def state(self) -> State:
        pairs = zip(self.views, self.parameters, strict=True)
        return {
            "parameters": {view.name: state for view, parameters in pairs if (state := parameters.state())},
            "whole": self.whole.state(self.views),
            "partial": self.partial.state(self.views),
            "rows": self.rows,
            "norms": self.norms.state(),
        }

    @classmethod
    def load(cls, saved: Saved, views: tuple[View, ...], shape: Shape) -> "Fit":
        fitted = saved.part("parameters")
        fitted.allow_only("view", {view.name for view in views})
        parameters = tuple(
            view.unfitted.loaded(fitted.part(view.name), shape) if fitted.has(view.name) else view.unfitted
            for view in views
        )
        whole = Blend.load(saved.part("whole"), views, shape)
        partial = Blend.load(saved.part("partial"), views, shape)
        norms = Norms.load(saved.part("norms"), shape.fields) if saved.has("norms") else Norms.unfitted()
        return cls(views, parameters, whole, partial, saved.count("rows"), norms.resized(shape.fields))


def starting_weights(views: tuple[View, ...], makeup: Makeup) -> Floats:
    return np.array([view.starting_weight(makeup) for view in views])
