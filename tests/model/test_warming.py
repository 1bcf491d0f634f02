import subprocess
import sys
from pathlib import Path

PROGRAM = """
import gc
from numba.core.registry import CPUDispatcher
from streamnb.model import compile_kernels
from tests.samples.fuzz_model import run

def loaded():
    kernels = [found for found in gc.get_objects() if type(found) is CPUDispatcher]
    return {(kernel.__name__, types) for kernel in kernels for types in kernel.signatures}

compile_kernels()
before = loaded()
for seed in range(12):
    run(seed)
assert len(before) > 30 and loaded() == before, loaded() - before
"""


def test_no_kernel_is_left_to_compile_in_mid_stream():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
