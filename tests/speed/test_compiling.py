"""The disk cache, wherever the package is installed, and other processors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numba
import pytest
from cases import make_layer

import rnncore
from rnncore.backends._fused import compiling, elman

# A kernel that compiles quickly, and depends on another file.
PROBE = """
import numpy as np
from .activations import sigmoid
from .compiling import Kernel
from .vectors import load, store

@Kernel
def squash(x):
    store(x, (0,), sigmoid(load(x, (0,))))

squash(x := np.zeros(16, "float32"))
print(x[0], sum(squash._compiled[x.dtype].stats.cache_hits.values()))
"""


@pytest.fixture
def installed(tmp_path):
    """Runs the probe in a copy of the package, with a home folder of its own."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(rnncore.__file__).parent, tmp_path / "rnncore", ignore=ignored)
    kernels = tmp_path / "rnncore" / "backends" / "_fused"
    (kernels / "probe.py").write_text(PROBE, "utf-8")
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))

    def run():
        command = [sys.executable, "-c", "import rnncore.backends._fused.probe"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        value, cache_hits = done.stdout.split()
        assert done.stderr.count("Compiling the fast kernels") == (cache_hits == "0")
        return [value, cache_hits]

    return kernels, run


@pytest.mark.slow
def test_the_cache_is_used_until_any_kernel_file_changes(installed):
    kernels, run = installed
    assert (run(), run()) == (["0.5", "0"], ["0.5", "1"])
    source = kernels / "activations.py"
    source.write_text(source.read_text("utf-8").replace("0.5 + 0.5", "0.25 + 0.5"), "utf-8")
    assert run() == ["0.25", "0"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache is not under HOME")
def test_a_read_only_install_caches_in_the_users_folder_or_not_at_all(installed, tmp_path):
    """A file in a folder's place stops root too, as permissions would not."""
    kernels, run = installed
    (kernels / "__pycache__").touch()
    assert (run(), run()) == (["0.5", "0"], ["0.5", "1"])
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").touch()
    assert run() == ["0.5", "0"]


@pytest.mark.slow
def test_a_damaged_cache_is_replaced(installed):
    kernels, run = installed
    run()
    for suffix in ("nbi", "nbc"):
        (file,) = kernels.glob(f"__pycache__/*.{suffix}")
        file.write_bytes(file.read_bytes()[:100])
        assert (run(), run()) == (["0.5", "0"], ["0.5", "1"])


@pytest.mark.slow
def test_kernels_are_portable_code_that_becomes_neon_on_arm(monkeypatch):
    """This generates Arm's instructions. It does not run them."""
    monkeypatch.setattr(elman, "forward", compiling.Kernel(elman.forward._function))
    usual = compiling._compiled
    monkeypatch.setattr(compiling, "_compiled", lambda *a, on_disk: usual(*a, on_disk=False))
    make_layer("tanh", backend="fused")([[1.0, 2.0, 3.0]])
    (dispatcher,) = elman.forward._compiled.values()
    (code,) = dispatcher.inspect_llvm().values()
    assert "llvm.x86" not in code
    assert "@NRT_" not in code  # Numba's runtime is not set up when a kernel comes from the cache
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    module = llvm.parse_assembly(code)
    module.triple, module.data_layout = "aarch64-linux-gnu", str(machine.target_data)
    assert machine.emit_assembly(module).count("fmla") >= 4 * (6 + 5 + 4 + 3 + 2 + 1)


EVERY_KERNEL = """
import sys, numpy as np, rnncore as rc
for kind in (rc.nn.RNN, rc.nn.GRU, rc.nn.LSTM):
    for dtype in ("float32", "float64"):
        gradients = []
        for backend in ("fused", "numpy"):
            layer = kind(3, 5, dtype=dtype, backend=backend, seed=0)
            layer(np.random.default_rng(0).normal(size=(4, 2, 3)))[0].sum().backward()
            gradients.append(layer.weight_hh_l0.grad.numpy())
        np.testing.assert_allclose(*gradients, atol=1e-5)
print("numba.np.arraymath" in sys.modules)
"""


@pytest.mark.slow
def test_cached_kernels_run_without_loading_the_compiler():
    subprocess.check_output([sys.executable, "-c", EVERY_KERNEL])
    loaded = subprocess.check_output([sys.executable, "-c", EVERY_KERNEL], text=True)
    is_newer = numba.version_info.short > compiling._NEWEST_NUMBA_TRIED
    assert loaded.strip() == str(is_newer)


def test_without_the_compiler_auto_is_numpy():
    program = "import rnncore; print(rnncore.nn.GRU(1, 2).backend_used)"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert b"numpy" in subprocess.check_output([sys.executable, "-c", program], env=environment)
