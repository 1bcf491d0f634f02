"""HTML is read as its reader sees it."""

import gc
import subprocess
import sys
import time
from html import escape

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.samples.html import looks_like_html, visible_texts
from tests.samples.support import evidence, read


def visible_text(page):
    return visible_texts([page])[0]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>Geb&uuml;hr zu<b>r&#252;ck</b></p>", "Gebühr zurück"),
        ("<b>two</b> <i>words</i>&nbsp;&amp;lt;", "two words &lt;"),
        ("vi<!-- x -->a<span></span>g<wbr>r<made-up>a", "viagra"),
        ("a<br>b<BR/>c</br>d</p>e<hr>f<div>g</div>h", "a b c d e f g h"),
        ("<table><tr><th>a<td>b<tr><td>c</table><ul><li>d<li>e</ul>", "a b c d e"),
        ('<?xml version="1.0" encoding="latin-1"?><meta charset="shift_jis"><p>é 日本', "é 日本"),
    ],
)
def test_only_blocks_separate_words(html, text):
    assert visible_text(html) == text


@pytest.mark.parametrize(
    "unseen",
    [
        "<script>if (a<b) write('<p>x</p>')</script>",
        "<style>p { see: you }</style>",
        "<head><title>x</title><meta name=a content=x></head>",
        "<!--[if mso]><p>x</p><![endif]-->",
        "<template><p>x</p></template>",
        "<div hidden><div>x</div>x<a href='http://x.test'>x</a></div>",
        "<span style='color: red; DISPLAY : none !important'>x<br>x</span>",
        "<span style='visibility:hidden'>x</span>",
        "<img hidden alt=x><embed hidden>",
    ],
)
def test_what_is_not_shown_gives_nothing_and_splits_no_word(unseen):
    assert visible_text(f"{unseen}re{unseen}fund") == "refund"


def test_each_link_adds_its_host_once():
    links = ["HTTPS://Pay.Example.com:8/a?b", "//pay.example.com", " http://bank.test@evil.test/@x", "/a", "http://["]
    html = "".join(f'<a href="{link}">x</a>' for link in links)
    assert visible_text(html) == "xxxxx pay.example.com evil.test"


@pytest.mark.parametrize(
    "text", ["", "a < b > c", "I <3 you", "if a<b then c", "Kim <kim@example.com>", "see <https://a.test/b>", "AT&T"]
)
def test_plain_text_survives_and_is_not_taken_for_html(text):
    assert visible_text(text) == text
    assert not looks_like_html(text)


@pytest.mark.parametrize("text", ["List<String> a", "Vec<u8>", "if a <b and c> d", "run <file>", "<order>7</order>"])
def test_code_is_not_taken_for_html(text):
    assert not looks_like_html(text)


@pytest.mark.parametrize("html", ["<p>hi", "a<BR />b", "<b>hi</b>", '<img src="a.png">', "<!DOCTYPE html>"])
def test_html_is_recognized(html):
    assert looks_like_html(html)


@pytest.mark.parametrize(
    "html",
    [
        "<b><i>a</b></i> b",
        "<p hidden>x<p>a b",
        "<head><title>x</title><section>a b",
        "<html><body>a</body></html>b",
        "</div>a b<a href='cut off",
        "a <![what]>b<!-- never closed",
    ],
)
def test_broken_html_keeps_its_text(html):
    assert visible_text(html) == "a b"


def test_a_long_page_is_read_whole():
    row = "<script>a<b</script><p title='<i>'>zu<b>r&uuml;ck</b><!-- <i> --><i hidden>x</i></p>"
    assert visible_text(row * 3000) == " ".join(["zurück"] * 3000)


def test_text_under_countless_open_tags_is_kept():
    assert visible_text("<font>word " * 5000) == " ".join(["word"] * 5000)


def test_nothing_is_fetched(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hunter2")
    assert "hunter2" not in visible_text(f'<!DOCTYPE p [<!ENTITY x SYSTEM "{secret.as_uri()}">]><p>&x;</p>')


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"])))
def test_escaped_text_comes_back(text):
    assert visible_text(f"<p>{escape(text)}</p>") == " ".join(text.split())


@given(
    st.lists(st.sampled_from([*"<>&/!?-='\" \0\ud800\ufeffa", "<p", "</", "<![", "&#", "script", "hidden", "9" * 12]))
)
def test_any_soup_gives_valid_text_and_leaves_nothing_behind(parts):
    visible_text("".join(parts)).encode()
    assert visible_text("<p>é</p>next") == "é next"


@pytest.mark.parametrize(("first", "then"), [("<b>", "</i>"), ("<div>", "<body>"), ("<a b=", "<!--"), ("<p", " ")])
def test_time_grows_in_step_with_the_size(first, then):
    def seconds(count):
        html = ">" + first * count + then * count
        started = time.process_time()
        visible_text(html)
        looks_like_html(html)
        return time.process_time() - started

    assert seconds(40_000) < 30 * seconds(4000) + 0.1


def test_the_parser_is_imported_only_when_needed():
    code = "import sys, streamnb.samples.html; sys.exit('lxml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_made_up_names_are_not_kept():
    def read_some(round):
        visible_texts(["".join(f"<br a{round}-{page}-{name:0400}=1>" for name in range(100)) for page in range(100)])
        gc.collect()
        return psutil.Process().memory_info().rss

    sizes = [read_some(round) for round in range(12)]
    assert sizes[-1] - sizes[3] < 12 * 2**20  # The names of those rounds take 32 MB.


def test_a_declared_field_is_read_as_it_is_seen_and_echoed_as_it_was_sent():
    page = "<p>zu<b>r&#252;ck</b></p><style>p { x: y }</style>"
    rows = [
        {"id": page, "body": page, "notes": [{"html": "<i>a</i>"}, {"html": "<br>"}]},
        {"body": "<a href='//x.org'>"},
    ]
    samples = read(rows, labeled=False, fields={"body": "html", "notes.html": "html"})
    assert evidence(samples, 0) == {"body": ["zuru\u0308ck"], "notes.html": ["a"]}
    assert evidence(samples, 1) == {"body": ["x", "org"]}
    assert samples.capture("id").values() == [page, None]
