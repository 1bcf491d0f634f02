import re
import tomllib
from operator import attrgetter
from pathlib import Path

import pytest

from streamnb.settings import ModelSettings, SampleSettings, Settings, settings_from
from streamnb.settings.learning import teaching
from streamnb.settings.loading import TYPES

DOCS = Path(__file__).parents[2] / "docs"
ROWS = re.findall(r"^\| `([a-z_.]+)`( †)? \| (.+?) \| .+ \|$", (DOCS / "settings.md").read_text("utf-8"), re.MULTILINE)


def test_every_setting_is_listed_with_its_default():
    listed = [(key, None if text == "none" else tomllib.loads(f"x = {text.strip('`')}")["x"]) for key, _, text in ROWS]
    assert dict(listed) == {key: attrgetter(key)(Settings()) for key in TYPES}
    assert len(listed) == len(TYPES)


def test_the_marked_settings_are_those_that_teach():
    assert {key for key, mark, _ in ROWS if mark} == set(
        teaching(SampleSettings(tenant="any"), ModelSettings(encoder="any"))
    )


@pytest.mark.parametrize("page", ["settings.md", "files.md", "formats.md"])
def test_a_page_speaks_only_of_settings_that_exist(page):
    text = (DOCS / page).read_text("utf-8")
    assert set(re.findall(r"[` ]((?:samples|model|predictions|topics|snapshots)\.[a-z_]+)[`= ]", text)) <= set(TYPES)
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        assert settings_from(tomllib.loads(example)) != settings_from({})
