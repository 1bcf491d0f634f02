import re
import shutil
import subprocess
import sys
from pathlib import Path

import streamnb
from streamnb.arrays.jit import KERNEL_PACKAGES

SOURCE = Path(streamnb.__file__).parent


def test_kernels_are_defined_only_where_their_cache_notices_a_change():
    defining = [file for file in SOURCE.rglob("*.py") if re.search(r"@(\w*kernel|inlined)\b", file.read_text())]
    assert {file.relative_to(SOURCE).parts[0] for file in defining} <= set(KERNEL_PACKAGES)
    assert len(defining) > 10


def test_a_kernel_follows_a_change_to_a_constant_that_it_imports_through_a_package(tmp_path):
    package = shutil.copytree(SOURCE, tmp_path / "streamnb", ignore=shutil.ignore_patterns("__pycache__"))
    folder = package / "samples" / "trial"
    folder.mkdir()
    (folder / "__init__.py").write_text("from .constant import VALUE")
    (folder / "user.py").write_text(
        "from streamnb.arrays.jit import kernel\nfrom . import VALUE\n@kernel\ndef value():\n    return VALUE"
    )
    program = "from streamnb.samples.trial.user import value; print(value())"
    for value in (1, 22):
        (folder / "constant.py").write_text(f"VALUE = {value}")
        assert int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)) == value
