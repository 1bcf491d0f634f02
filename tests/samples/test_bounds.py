import os
import subprocess
import sys
from pathlib import Path


def test_no_sample_and_no_snapshot_takes_a_kernel_out_of_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    command = [sys.executable, "-m", "tests.samples.fuzz_model", "40", "800"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=checked, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
