"""The examples in the README and the library's page run as they are written."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_python_examples(page, tmp_path):
    (example,) = blocks(page, "python")
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


@pytest.mark.skipif(not shutil.which("kcat"), reason="kcat is not installed")
def test_the_commands(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    script = "".join(blocks("README.md", "sh")[1:]).replace("9092", port)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "STREAMNB_KAFKA__BOOTSTRAP": f"localhost:{port}",
        "STREAMNB_METRICS__LISTEN": "127.0.0.1:0",
    }
    with (tmp_path / "out").open("w") as out:
        shell = subprocess.Popen(
            ["sh", "-ec", script], cwd=tmp_path, env=environment, stdout=out, start_new_session=True
        )
    try:
        assert shell.wait(200) == 0
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
    answers = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines() if line.startswith("{")]
    assert [(answer["id"], answer["label"]) for answer in answers] == [(1, "billing"), (2, "bug")]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_architecture_names_real_files():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 30
    assert [path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "streamnb"))] == []
