"""Finds the words in a format 1 vocabulary that are read differently today, by reading their spellings again."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from string import ascii_lowercase, digits
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays.hashing import hash_names
from streamnb.arrays.jit import Flags, Ints
from streamnb.samples.packed import pack_rows
from streamnb.samples.reader import SampleReader
from streamnb.samples.tokenizer.folding import fold
from streamnb.settings import settings_from

Part = dict[str, Any]

# How format 1 numbered its columns, and where it cut a spelling short.
CHANNELS = 4
WORD = 0
_VALUE = 1
_MAX_SPELLING = 64

# These are read anew, though none of their characters folds.
_HANGUL = "\u1100-\u11ff"
_DOTTED_I = "i\u0307"

_IS_PLAIN = np.isin(np.arange(256), list((ascii_lowercase + digits).encode()))


class Piece(NamedTuple):
    """A token, and how a vocabulary spells it."""

    hash: int
    spelling: bytes


def changed_words(tokens: Part, fields: list[str], settings: Part) -> dict[int, list[Piece]]:
    """The pieces of each word in a vocabulary that is read differently now, by its old hash."""
    changed = _pattern_of_changes(tokens["text"].tobytes().decode(errors="ignore"))
    if not changed:
        return {}
    spellings = _unplain_words(tokens)
    texts = {word: spelling.decode(errors="ignore") for word, spelling in spellings.items()}
    owners = tokens["columns"] // CHANNELS
    items = [word for word, text in texts.items() if not _is_word(text)]
    may_be_text, may_be_list = _kinds(tokens, items, fields, settings["samples"]["fields"])
    words = [word for word, text in texts.items() if changed.search(text) and may_be_text[owners[word]]]
    seeds = hash_names(fields).tolist()
    found = {}
    for word, read in zip(words, _read([texts[word] for word in words], settings["model"]), strict=True):
        old = Piece(int(tokens["hashes"][word]), spellings[word])
        pieces = [piece._replace(hash=(piece.hash + seeds[owners[word]]) % 2**64) for piece in read]
        # The old token stays if nothing replaces it, if it may be an item, or if its spelling was cut short.
        may_stand = not pieces or may_be_list[owners[word]] or len(old.spelling) == _MAX_SPELLING
        if may_stand and old not in pieces:
            pieces.append(old)
        found[old.hash] = pieces
    return found


def _pattern_of_changes(text: str) -> re.Pattern[str] | None:
    """Matches the spellings that are read differently now. It is None if `text`, which is all of them, has none."""
    folding = "".join(each for each in set(text) if not each.isascii() and fold(each) != each)
    pattern = re.compile(f"[{folding}{_HANGUL}]|{_DOTTED_I}")
    return pattern if pattern.search(text) else None


def _unplain_words(tokens: Part) -> dict[int, bytes]:
    """The spellings that have more than small ASCII letters and digits, by their place in the vocabulary."""
    text = tokens["text"]
    bounds = np.append(0, tokens["spelling_ends"])
    found = np.unique(np.searchsorted(bounds, np.flatnonzero(~_IS_PLAIN[text]), side="right") - 1)
    words = found[tokens["columns"][found] % CHANNELS == WORD]
    return {word: text[bounds[word] : bounds[word + 1]].tobytes() for word in words.tolist()}


def _kinds(tokens: Part, items: list[int], fields: list[str], declared: Part) -> tuple[Flags, Flags]:
    """[fields] whether each may have held text, and whether an array of strings.

    An array's items count as words too, but they are not folded, so they must stay. No snapshot says which a field
    held. Only a string gives a category, and only an item has a capital or a space. In doubt, a word is kept both ways.
    """
    owners, channels = np.divmod(tokens["columns"], CHANNELS)
    is_category = (channels == _VALUE) & (spelling_sizes(tokens) > 0)
    has_items = np.isin(np.arange(len(fields)), owners[items])
    has_strings = np.isin(np.arange(len(fields)), owners[is_category])
    is_declared = np.array([declared.get(name) == "text" for name in fields])
    return is_declared | has_strings | ~has_items, ~is_declared & (has_items | ~has_strings)


def _is_word(text: str) -> bool:
    """Whether format 1 could have found this in a text: a symbol, or a run of small letters and digits, with marks."""
    categories = map(unicodedata.category, text)
    kinds = [each[0] for each in categories if each[0] != "M" and each != "Cn"]  # A newer Python may have written it.
    return text == text.casefold() and (kinds == ["S"] or set(kinds) <= {"L", "N"})


def _read(texts: list[str], model: Part) -> Iterator[list[Piece]]:
    """Each text's words, as the model's settings count them, with no field's name in their hashes."""
    counting = {key: model[key] for key in ("scoring", "text")}
    reader = SampleReader(settings_from({"samples": {"fields": {"text": "text"}}, "model": counting}))
    seed = hash_names(["text"])[0]
    for samples in reader.read(pack_rows([{"text": text} for text in texts]), labeled=False):
        starts, _, hashes = samples.evidence.tokens
        places, text = samples.evidence.spellings
        spellings = [text[at : at + _MAX_SPELLING].tobytes().partition(b"\0")[0] for at in places[: starts[-1]]]
        pieces = list(map(Piece, (hashes[: starts[-1]] - seed).tolist(), spellings))
        yield from (pieces[start:stop] for start, stop in pairwise(starts))


def spelling_sizes(tokens: Part) -> Ints:
    sizes: Ints = np.diff(tokens["spelling_ends"], prepend=0)
    return sizes
