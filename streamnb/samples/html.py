"""Reads HTML as a person sees it. lxml parses it into a stream of events, so no tree is built."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from streamnb.threads import start_thread

_MAX_DEPTH = 512
"""The parser searches its open elements at each stray tag, so past this depth it starts afresh."""

_PIECE_CHARACTERS = 2048

_BLOCKS = """
    address article aside blockquote body br button caption center dd details dialog div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hr html img input legend li main menu nav ol option p pre section
    select summary table tbody td textarea tfoot th thead tr ul
"""
_SEPARATES_WORDS = frozenset(_BLOCKS.split())
# `head` is not listed, but all that belongs in it is: where `</head>` is left out, the parser puts text there too.
_NEVER_SHOWN = frozenset(("datalist", "iframe", "noembed", "noframes", "script", "style", "template", "title", "xml"))
_ALWAYS_EMPTY = frozenset(("embed", "source", "track", "wbr"))
"""The parser takes these to hold what follows them."""

_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_HOST = re.compile(r"\s*(?:[a-z]+:)?//(?:[^/\\?#]*@)?([\w.-]+)", re.IGNORECASE)
_BRACKETED_ADDRESS = re.compile(r"<(?=[\w.+-]+@|https?://)")
_BREAKING_END_TAG = re.compile(r"</(?:br|p)\s*>", re.IGNORECASE)

_COMMON_TAGS = "a|b|blockquote|body|div|em|font|h[1-6]|html|i|li|ol|p|pre|span|strong|style|table|td|tr|u|ul"
_SIGN_OF_HTML = re.compile(
    rf"""
    </(?:{_COMMON_TAGS})>
    | <(?:br|div|hr|html|li|p)\s*/?>
    | <(?:{_COMMON_TAGS}|br|img|meta)\s+[\w-]+=[^<>]+>
    | <!doctype\s+html
    """,
    re.IGNORECASE | re.VERBOSE,
)


def looks_like_html(text: str) -> bool:
    """Whether the text holds a tag that prose and source code seldom do."""
    return _SIGN_OF_HTML.search(text) is not None


def visible_texts(pages: Sequence[str]) -> list[str]:
    """For each page, the words that a reader sees and then the hosts of their links, with single spaces between."""
    # lxml keeps every name of a tag or attribute for as long as the thread lives, and senders make up new ones.
    return start_thread("html", partial(_read_all, pages)).result() if pages else []


def _read_all(pages: Sequence[str]) -> list[str]:
    reader = _PageReader()
    return [reader.read(_mended(page)) for page in pages]


def _mended(html: str) -> str:
    """Keeps what the parser would drop: brackets that are plain text, and the break at a stray `</br>` or `</p>`."""
    if ">" not in html:
        return html.replace("<", "&lt;")
    return _BREAKING_END_TAG.sub(r"\g<0> ", _BRACKETED_ADDRESS.sub("&lt;", html))


def _pieces(html: str) -> Iterator[str]:
    """Cuts the text just before a tag now and then. There is always one piece."""
    start = 0
    while (end := html.find("<", start + _PIECE_CHARACTERS)) >= 0:
        yield html[start:end]
        start = end
    yield html[start:]


class _PageReader:
    """Collects the visible text and links. The parser calls its methods, and ends each element that it starts."""

    def __init__(self) -> None:
        from lxml.etree import HTMLParser

        self._parser = HTMLParser(target=self, encoding="utf-8", huge_tree=True)
        self._clear()

    def _clear(self) -> None:
        self._depth = 0
        self._hidden_depth = 0  # How many of the open elements are hidden, or lie in one that is.
        self._texts: list[str] = []
        self._hosts: dict[str, None] = {}

    def read(self, html: str) -> str:
        self._clear()
        for piece in _pieces(html):
            if self._depth > _MAX_DEPTH:
                self._parser.close()
            self._parser.feed(piece.encode(errors="replace"))
        self._parser.close()
        return " ".join([*"".join(self._texts).split(), *self._hosts])

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        if self._hidden_depth or _hides(tag, attributes):
            self._hidden_depth += 1
        elif tag in _SEPARATES_WORDS:
            self._texts.append(" ")
        elif tag in ("a", "area") and (link := _HOST.match(attributes.get("href", ""))):
            self._hosts[link[1].lower()] = None

    def end(self, tag: str) -> None:
        self._depth -= 1
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif tag in _SEPARATES_WORDS:
            self._texts.append(" ")

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._texts.append(text)

    def close(self) -> None:
        """Nothing is left to do: the parser has ended the open elements."""


def _hides(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag in _NEVER_SHOWN:
        return True
    if not attributes or tag in _ALWAYS_EMPTY:
        return False
    return "hidden" in attributes or _HIDING_STYLE.search(attributes.get("style", "")) is not None
