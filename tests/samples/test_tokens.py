"""The compiled tokenizer, against a plain regular expression."""

import itertools
import sys
import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.samples.tokenizer.alphabet import UNSPACED_SCRIPTS
from tests.samples.support import evidence, read

UNSPACED = r"[[\p{L}\p{N}]&&[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_SCRIPTS) + "]]"
TOKEN = regex.compile(
    rf"(?P<characters>{UNSPACED}\p{{M}}*)+|[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]+|\p{{S}}\p{{M}}*", regex.V1
)


def plain_tokens(text):
    text = regex.sub("[\uff00-\uffef]", lambda wide: unicodedata.normalize("NFKD", wide[0]), text)
    text = regex.sub("[\ufe00-\ufe0f]", "", unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold()))
    tokens = []
    for match in TOKEN.finditer(text):
        characters = match.captures("characters")
        tokens += [*characters, *map("".join, itertools.pairwise(characters))] or [match[0]]
    return sorted(tokens)


def tokens(*texts):
    samples = read([{"text": text} for text in texts], labeled=False, fields={"text": "text"})
    found = [sorted(evidence(samples, row).get("text", [])) for row in range(len(texts))]
    return found if len(texts) > 1 else found[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't PANIC, it's 4.50!", "don t panic it s 4 50"),
        ("win £100 + 🎉🎉 ❤️", "win £ 100 + 🎉 🎉 ❤"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("مَرْحَبًا بالعالم", "مَرْحَبًا بالعالم"),
        ("Straße ΟΔΟΣ ＡＢＣ", "strasse οδοσ abc"),
        ("好", "好"),
        ("我爱你，ok", "我 爱 你 我爱 爱你 ok"),
        ("ｶﾞラス", "ガ ラ ス ガラ ラス"),
        ("ดีมาก", "ดี ม า ก ดีม มา าก"),
        ("한국어 좋아", "한국어 좋아"),
    ],
)
def test_scripts(text, expected):
    assert tokens(text) == sorted(unicodedata.normalize("NFD", expected).split())


def test_a_phrase_shares_its_tokens_with_a_longer_one():
    assert set(tokens("下午开会")) < set(tokens("明天下午开会"))


TRICKY = "aZ9 _-$\0\n好你カ\u3099ดี\u0301\u0323éẹßİ🎉\u200d\ufe0f한Ａ≠"


@settings(max_examples=300)
@given(st.text(TRICKY, max_size=150) | st.text("abc  .", max_size=300))
def test_any_text_in_either_normal_form(text):
    forms = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    assert tokens(*forms) == [plain_tokens(text)] * 3


def test_every_character():
    """Covers those of which the two Unicode databases, Python's and the regex package's, say the same."""
    characters = [
        character
        for character in map(chr, range(min(sys.maxunicode, 0x32000)))
        if (kind := unicodedata.category(character)) not in ("Cn", "Cs") and regex.match(rf"\p{{{kind}}}", character)
    ]
    texts = ["x" + "x".join(characters[first : first + 50]) for first in range(0, len(characters), 50)]
    assert tokens(*texts) == [plain_tokens(text) for text in texts]


def test_equal_words_have_equal_hashes_and_others_differ():
    words = ["a" * size + end for size in range(20) for end in "ab"]
    samples = read([{"one": " ".join(words * 2), "other": words[0]}], labeled=False)
    found = samples.evidence.tokens.hashes[: 2 * len(words) + 1]
    assert found[: len(words)].tolist() == found[len(words) : -1].tolist()
    assert len(set(found.tolist())) == len(words) + 1
