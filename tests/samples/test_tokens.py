"""The compiled tokenizer, against a plain regular expression."""

import itertools
import sys
import unicodedata
from functools import cache

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.samples.tokenizer import alphabet
from streamnb.samples.tokenizer.alphabet import UNSPACED_SCRIPTS
from streamnb.samples.tokenizer.folding import HALF_SPACE
from streamnb.samples.tokenizer.splitting import CODES_PER_BYTE, GROWTH
from tests.samples.support import evidence, read

UNSPACED = r"[[\p{L}\p{N}]&&[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_SCRIPTS) + "]]"
TOKEN = regex.compile(
    rf"(?P<characters>{UNSPACED}\p{{M}}*)+|(?P<word>[[\p{{L}}\p{{N}}\p{{M}}\u200c]--{UNSPACED}]+)|\p{{S}}\p{{M}}*",
    regex.V1,
)
ESCAPE = regex.compile(r"\x1b(?:\[[!-?]* ?[@-~]|[\]PX^_](?:[^\0-\x1f]*(?:\a|(?=\x1b)))?|(?!\[)[!-/]*[0-~])")
INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
OPTIONAL = regex.compile(r"[[\p{Mn}--\p{ccc=0}]&&[\u0590-\u074f\u0870-\u08ff\ufb1e]]|\u0640", regex.V1)
VARIANTS = str.maketrans("ıٱىیکةہۃە", "iاييكهههه")
OTHER_FORM = regex.compile(r"[\u0660-\u0669\u06f0-\u06f9\U0001f150-\U0001f169\U0001f170-\U0001f189]")
ONSET = regex.compile("[\u1100-\u115e]")
INNER_HALF_SPACE = regex.compile("(?<=.)\u200c(?=.)")


@cache
def plain_form(character):
    if OTHER_FORM.match(character):
        return str(unicodedata.digit(character, unicodedata.name(character)[-1].lower()))
    form = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", character).casefold())
    form = OPTIONAL.sub("", INVISIBLE.sub("", form)).translate(VARIANTS)
    if len(form) <= 1:
        return form
    if form.startswith(" "):
        return unicodedata.normalize("NFD", character)
    if regex.match(r"\p{S}", character) and regex.search(r"[\p{L}\p{N}]", form):
        form = f" {form} "
    form = regex.sub(r"^(?=\d+⁄)", " ", form)
    size = len(character.encode())
    return character if len(form) > 2 * size or len(form.encode()) > 4 * size else form


def plain_text(text):
    shown = ESCAPE.sub("", text)
    folded = "".join(character if character == "\u200c" else plain_form(character) for character in shown)
    folded = unicodedata.normalize("NFD", regex.sub("(?<![\u0620-\u06d3])\u200c", "", folded))
    return folded.replace("i\u0307", "i").replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")


def plain_tokens(text):
    tokens = []
    for match in TOKEN.finditer(plain_text(text)):
        characters = match.captures("characters")
        tokens += [*characters, *map("".join, itertools.pairwise(characters))] or [match[0]]
        if word := match["word"]:
            tokens += [word[: onset.start()] for onset in ONSET.finditer(word, 1)][:2]
            tokens += INNER_HALF_SPACE.split(word) if INNER_HALF_SPACE.search(word) else []
    return sorted(filter(None, (token.replace("\u200c", "") for token in tokens)))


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
        ("مَرْحَبًا بالعالم", "مرحبا بالعالم"),
        ("Straße ΟΔΟΣ ＡＢＣ", "strasse οδοσ abc"),
        ("好", "好"),
        ("我爱你，ok", "我 爱 你 我爱 爱你 ok"),
        ("ｶﾞラス", "ガ ラ ス ガラ ラス"),
        ("ดีมาก", "ดี ม า ก ดีม มา าก"),
        ("น้ำ", "น้ ำ น้ำ"),
        ("비밀번호를 app이 앱", "비밀번호를 비 비밀 app이 app 앱"),
        ("می\u200cخواهم", "ميخواهم مي خواهم"),
        ("Acme™Cloud 5㎏ №7 1½ don´t", "acme tm cloud 5 kg no 7 1 1 ⁄ 2 don ´ t"),
        ("㍿ ﷺ", "㍿ ﷺ"),
        ("a\x1b]0;never ended\nb\x1b[", "a0 never ended b"),
    ],
)
def test_scripts(text, expected):
    assert tokens(text) == sorted(unicodedata.normalize("NFD", expected).split())


@pytest.mark.parametrize(
    "spellings",
    [
        ("free", "𝐟𝐫𝐞𝐞", "𝓕𝓻𝓮𝓮", "ⓕⓡⓔⓔ", "🅕🅡🅔🅔", "🅵🆁🅴🅴", "🄵🅁🄴🄴", "ＦＲＥＥ", "ᶠʳᵉᵉ"),
        ("office", "oﬃce", "\ufeffof\xadf\u200ci\u2060c\U000e0041e\u3164"),
        ("iptal", "İptal", "IPTAL", "ıptal", "İptal".lower()),
        ("فاتورة", "فاتـــورة", "فَاتُورَة", "ﻓﺎﺗﻮﺭﺓ", "فاتوره"),
        ("الغاء", "إلغاء", "ٱلغاء"),
        ("كيف 12", "کیف ۱۲", "كيف ١٢"),
        ("שלום", "שָׁלוֹם"),
        ("ทำ", "ท\u0e4d\u0e32"),
        ("你好", "你\u200b好", "你\U000e0100好"),
        ("an error", "an \x1b[1;31mERR\x1b[m\x1b[Kor\x1b(B", "\x1b[?25l\x1b]0;a title\aan \x1b[38:5:9merror"),
        ("a link", "a \x1b]8;;https://example.com/é\x1b\\link\x1b]8;;\x1b\\"),
    ],
)
def test_what_a_reader_takes_for_one_word(spellings):
    assert tokens(*spellings) == [tokens(spellings[0])] * len(spellings)


@pytest.mark.parametrize("words", ["ma má mà mã mạ", "कम काम कमी", "ปา ป่า ป้า", "schon schön", "zle źle żle", "мои мой"])
def test_marks_that_make_other_words(words):
    assert len(set(map(tuple, tokens(*words.split())))) == len(words.split())


@pytest.mark.parametrize("words", ["환불 환불을 환불이 환불에서는", "돈 돈을 돈으로", "PC PC가 PC에서"])
def test_korean_words_share_their_stem_whatever_their_particles(words):
    stem, *others = words.split()
    assert all(set(tokens(stem)) < set(tokens(word)) for word in others)


def test_every_invisible_character_vanishes():
    invisible = INVISIBLE.findall("".join(map(chr, range(sys.maxunicode + 1))))
    assert tokens("".join(f"a{character}" for character in invisible[:400])) == ["a" * 400]
    assert tokens("a" + "".join(invisible) + "b") == ["ab"]


def test_a_category_is_not_folded():
    value = "İ\u200bﬁ\x1b[m™"
    samples = read([{"kind": value}], labeled=False, fields={"kind": "category"})
    assert evidence(samples) == {"kind": {unicodedata.normalize("NFD", value)}}


def test_a_phrase_shares_its_tokens_with_a_longer_one():
    assert set(tokens("下午开会")) < set(tokens("明天下午开会"))


TRICKY = "aZ9 _-$\0\n好你カ\u3099ดี\u0301\u0323éẹßİ🎉\u200d\ufe0f한Ａ≠ب\u200c\u064eأ™\u0e4dา"
TERMINAL = ["\x1b", "\x1b[", "\x1b]", *"\a\\(;1m é\n"]


@settings(max_examples=300)
@given(st.text(TRICKY, max_size=150) | st.text("abc  .", max_size=300))
def test_any_text_in_either_normal_form(text):
    forms = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    assert tokens(*forms) == [plain_tokens(text)] * 3


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(TERMINAL), max_size=12).map("".join), min_size=2, max_size=4))
def test_any_escapes_whole_or_broken(texts):
    assert tokens(*texts) == [plain_tokens(text) for text in texts]


def test_every_character():
    """Covers those of which the two Unicode databases, Python's and the regex package's, say the same."""
    by_kind = itertools.groupby(map(chr, range(0x32000)), unicodedata.category)
    agreed = (regex.findall(rf"\p{{{kind}}}", "".join(run)) for kind, run in by_kind if kind not in ("Cn", "Cs"))
    characters = list(itertools.chain.from_iterable(agreed))
    texts = ["x" + "x".join(characters[first : first + 50]) for first in range(0, len(characters), 50)]
    assert tokens(*texts) == [plain_tokens(text) for text in texts]


def utf8_sizes(codes):
    return 1 + (codes >= 0x80) + (codes >= 0x800) + (codes >= 0x10000)


def most_written(codes):
    """The most bytes and tokens that each folded code point adds to any text, as [2, codes].

    An unspaced character is in three tokens, and pays for two and their zeros. A letter or mark is in at most a word,
    two stems and a piece. Their zeros fit in what the stems lack, or in the half space, which is not written.
    """
    roles = alphabet.alphabet().roles[np.where(codes < alphabet.TABLED, codes, 0)]
    sizes = utf8_sizes(codes)
    is_cut = (codes == HALF_SPACE) | (codes >> 8 == 0x11)
    kinds = [roles == alphabet.GAP, roles == alphabet.SYMBOL, roles == alphabet.UNSPACED]
    return np.array(
        [np.select(kinds, [0, sizes + 1, 3 * sizes + 2], 4 * sizes), np.select(kinds, [0, 1, 2], 1 + is_cut)]
    )


@pytest.mark.parametrize("form", [alphabet.FOLDED, alphabet.DECOMPOSED])
def test_no_character_outgrows_the_room_for_it(form):
    letters = alphabet.alphabet()
    codes = np.arange(sys.maxunicode + 1)
    starts = letters.forms[form, np.where(codes < alphabet.TABLED, codes, 0)]
    zeros = np.flatnonzero(letters.replacements == 0)
    stops = zeros[np.searchsorted(zeros, starts)]
    sums = np.pad(most_written(letters.replacements).cumsum(axis=1), [(0, 0), (1, 0)])
    sizes = utf8_sizes(codes)
    for text, count in (sums[:, stops] - sums[:, starts], most_written(codes)):
        assert (text <= GROWTH * sizes).all()
        assert (count <= CODES_PER_BYTE * sizes).all()
    assert (stops - starts <= CODES_PER_BYTE * sizes).all()


@settings(max_examples=300)
@given(st.text(TRICKY + "ΐ각ㅋ㌔㌣ﷲ\U0001d160", max_size=30))
def test_no_text_takes_more_than_its_characters_may(text):
    found = tokens(text)
    most_bytes, most_tokens = most_written(np.array([0, *map(ord, plain_text(text))])).sum(axis=1)
    assert sum(len(token.encode()) + 1 for token in found) <= most_bytes
    assert len(found) <= most_tokens


def test_equal_words_have_equal_hashes_and_others_differ():
    words = ["a" * size + end for size in range(20) for end in "ab"]
    samples = read([{"one": " ".join(words * 2), "other": words[0]}], labeled=False)
    found = samples.evidence.tokens.hashes[: 2 * len(words) + 1]
    assert found[: len(words)].tolist() == found[len(words) : -1].tolist()
    assert len(set(found.tolist())) == len(words) + 1
