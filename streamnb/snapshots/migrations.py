"""Turns the models of earlier snapshot formats into today's.

A migration moves values to their new keys, fills in what is new, and shares the large arrays. The model checks them.
It spells out every name and number of the old format, so that no change elsewhere can alter what it does.
"""

import re
from typing import Any

import numpy as np

from streamnb.errors import Damaged
from streamnb.snapshots.respelling import respell

Part = dict[str, Any]


def migrate(state: Part, version: int, name: str) -> Part:
    """A model that was saved in format `version`, in today's. `name` is for messages."""
    try:
        return _from_format_1(state) if version == 1 else state
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise Damaged(f"{name} is damaged (its model is malformed: {error!r:.80}): use another copy") from None


_CHANNELS = ["word", "value", "coarse", "fine"]
_PLACE = re.compile(r"(?<![^.])([0-9]+|(0x)?[-0-9a-fA-F]{8,})(?![^.])")
_FORMS = {0: "full", 1: "shared", 2: "diagonal"}
_RANGE_FACTS = ("low", "high", "count", "rises", "fractions", "strays", "last_stray")
_CLOCK = ("now", "timed_samples", "leaps", "leap_to")

_VIEWS = {
    "sharp words": (0, 0),
    "soft words": (0, 1),
    "words of other classes": (0, 2),
    "word votes": (0, 3),
    "linear words": (0, 4),
    "values": (1, 0),
    "coarse bins": (2, 0),
    "fine bins": (3, 0),
    "numbers alone": (4, 0),
}
"""Where each view's weight stood in a field's 5 by 5 table."""

_EXPERTS = (
    "lifetime model, lifetime prior",
    "lifetime model, recent prior",
    "lifetime model, latest prior",
    "recent model, recent prior",
    "recent model, latest prior",
    "fresh model, recent prior",
    "fresh model, latest prior",
)
_WINDOWS = ("recent", "fresh")
_NEWER_EXPERTS = (
    "muted model, lifetime prior",
    "timid recent model, latest prior",
    "timid fresh model, latest prior",
    "bold recent model, recent prior",
)


def _from_format_1(state: Part) -> Part:
    settings = state["settings"]
    old = state["knowledge"]
    is_auto = settings["model"]["scoring"] == "auto"
    model = {
        "settings": settings,
        "channels": _CHANNELS,
        "kinds": _kinds([name for name in old["fields"] if name is not None]),
        "learned": _learned(old, is_auto, has_key_path=settings["samples"]["key"] != "_key"),
        "tuning": _tuning(state["tuning"], old) if is_auto else None,
    }
    respell(model)
    return model


def _kinds(fields: list[str]) -> dict[str, str]:
    """Format 1 knew no times, and made a field of each place in an array or a map of ids. So its fields stay so."""
    parents = (field[: max(place.start() - 1, 0)] for field in fields for place in _PLACE.finditer(field))
    return dict.fromkeys(fields, "plain") | dict.fromkeys(parents, "record")


def _learned(old: Part, is_auto: bool, has_key_path: bool) -> Part:
    clock = old["clock"]
    samples = old.get("samples")
    ranges = _named(_RANGE_FACTS, old["ranges"]["table"].T)
    return {
        "count": old["learned"],
        "classes": old["classes"],
        # An evicted field left a hole. A name inside a reserved one is no field, so the model drops it.
        "fields": [f"_weight.{place}" if name is None else name for place, name in enumerate(old["fields"])],
        "statistics": _statistics(old["statistics"]) | {"fences": _fences(ranges) if is_auto else None},
        "ranges": ranges,
        "half_life": clock and _named(_CLOCK, clock["hands"].tolist()) | {"origin": clock["origin"]},
        # Format 1 did not always say, and then the settings are all that can tell.
        "unsaved_keys": old.get("unsaved_keys", has_key_path and not samples),
        "samples": samples and _samples(samples, old["learned"]),
    }


def _fences(ranges: Part) -> Part:
    """They hold all that the moments do, and guard them until the next fit. A field of few values has none."""
    margins = np.where(ranges["count"] < 100, np.inf, ranges["high"] - ranges["low"])
    return {
        "low": ranges["low"] - margins,
        "high": ranges["high"] + margins,
        "is_usual": np.zeros(margins.size, np.bool_),
    }


def _statistics(old: Part) -> Part:
    counts = old["counts"]
    entries = counts["entries"]
    return {
        "decay": old["scale"],
        "classes": {"weights": old["classes"]},
        "counts": {
            "tokens": {key: entries[key] for key in ("hashes", "columns", "spelling_ends", "text")},
            "pairs": {key: entries[key] for key in ("tokens", "labels", "counts")},
            "token_totals": {name: counts["tokens"][channel::4] for channel, name in enumerate(_CHANNELS)},
            "max_say": np.inf,  # Its samples were counted in full, and must be withdrawn so.
            "sample_totals": counts["samples"],
        },
        "moments": _moments(old["moments"]),
        "vectors": {},
    }


def _moments(old: Part) -> Part:
    return old | {"form": _FORMS[old["form"]]}


def _samples(old: Part, learned: int) -> Part:
    return {
        "pool": _with_log(old["pool"]),
        "recent": _recent(_with_log(old["window"]), learned),
        "corrections": {
            "keyed": _with_log(old["keyed"]),
            "settled": old["settled"] and _moments(old["settled"]),
            "peaks": old["peaks"],
        },
    }


def _recent(old: Part, learned: int) -> Part:
    """Format 1 kept no times, so the samples stay in their order, before any that are to come."""
    notes = old["log"]["notes"]
    size = len(notes["labels"])
    notes |= {name: np.zeros(size, np.int64) for name in ("times", "places")}
    notes["serials"] = np.arange(learned - size, learned)
    return old | {"newest": 0}


def _with_log(old: Part) -> Part:
    log = {
        "tokens": _named(("starts", "columns", "hashes"), old["log"]["tokens"]),
        "numbers": _named(("starts", "fields", "values"), old["log"]["numbers"]),
        "notes": {"fingerprints" if name == "prints" else name: note for name, note in old["log"]["notes"].items()},
    }
    return old | {"log": log}


def _tuning(old: Part, knowledge: Part) -> Part:
    fit = old["fit"]
    margins = {"spreads" if key == "shares" else key: value for key, value in fit["margins"].items()}
    return {
        "fit": {
            "parameters": {"linear words": margins},
            "whole": _blend(fit["whole"]),
            "partial": _blend(fit["partial"]),
            "rows": fit["rows"],
        },
        "drift": {
            "mixture": old["mix"] and _mixture(old["mix"], knowledge),
            "tested": _tested(old["chances"], knowledge),
            "overturned": 0.0,
        },
        "changes": old["changes"],
        "fitted_size": old["size"],
        "footprint": _footprint(old["classes"], len(knowledge["classes"]), len(knowledge["fields"])),
        "inherited": old["inherited"],
    }


def _footprint(weights: Any, classes: int, fields: int) -> Part:
    means = np.zeros((classes, fields, 2))
    return {"weights": np.pad(weights, (0, classes - len(weights))), "means": means, "slack": means + np.inf}


def _blend(old: Part) -> Part:
    weights = {
        name: {"general": float(old["newcomer"][row, place]), "by_field": old["fields"][:, row, place]}
        for name, (row, place) in _VIEWS.items()
    }
    weights["numbers together"] = {"general": old["joint"]}
    return {"weights": weights, "bias": old["bias"], "noise": old["noise"]}


def _tested(chances: Any, knowledge: Part) -> Part:
    samples = knowledge.get("samples")
    stop = knowledge["learned"] - (samples["window"]["untested"] if samples else 0)
    by_expert = _named(_EXPERTS, chances.T) | dict.fromkeys(_NEWER_EXPERTS, chances[:, 0])
    return {"serials": np.arange(stop - len(chances), stop), "chances": by_expert}


def _mixture(old: Part, knowledge: Part) -> Part:
    pairs = zip(old["weights"].tolist(), old["class_weights"], strict=True)
    experts = _named(_EXPERTS, [{"weight": weight, "class_weights": prior} for weight, prior in pairs])
    experts |= {name: {"weight": 0.0, "class_weights": old["class_weights"][0]} for name in _NEWER_EXPERTS}
    return {
        "experts": experts,
        "models": {name: _statistics(old[name]) for name in _WINDOWS},
        "stale": np.zeros(len(knowledge["fields"]), np.bool_),
        "coverages": {name: _full_coverage(knowledge) for name in _WINDOWS},
        "next_serial": knowledge["learned"],
        "room": 0,
    }


def _full_coverage(knowledge: Part) -> Part:
    """So that a mixture goes on answering every request."""
    ranges = {name: np.zeros(len(knowledge["fields"])) for name in _RANGE_FACTS}
    return {"tokens": knowledge["statistics"]["counts"]["entries"]["hashes"].copy(), "ranges": ranges}


def _named(names: tuple[str, ...], values: Any) -> Part:
    return dict(zip(names, values, strict=True))
