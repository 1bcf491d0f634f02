"""The names of columns and fields: as files spell them, and as settings do."""

import re
import unicodedata
from collections.abc import Sequence


def plain(name: str) -> str:
    """What "Passenger Id", "passenger_id" and "PassengerId" share. `_time` stays apart from `time`."""
    return re.sub(r"(?<=.)[\s_-]+", "", unicodedata.normalize("NFKC", name).strip().casefold())


def respelled(columns: Sequence[str], known: Sequence[str]) -> list[str]:
    """The columns, with the spelling of `known` wherever spelling is the only difference."""
    spellings = {plain(name): name for name in reversed(known) if name not in columns}
    names = {name: name if name in known else spellings.pop(plain(name), name) for name in dict.fromkeys(columns)}
    return [names[name] for name in columns]


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column of this name, in any spelling."""
    return name if name in columns else next((each for each in columns if plain(each) == plain(name)), None)


def listed(names: Sequence[str], limit: int = 40) -> str:
    """The first names in quotes, for a message."""
    shown = ", ".join(repr(name if len(name) <= 40 else f"{name[:39]}…") for name in names[:limit])
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")
