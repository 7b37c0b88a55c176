"""The cache of compiled kernels, on a copy of the package, and the limit on BLAS's threads."""

import ast
import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import resolve_name
from pathlib import Path

import pytest
from estimators import small_table
from numba.core.dispatcher import Dispatcher
from threadpoolctl import threadpool_info, threadpool_limits

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.core.compilation import _kernel_modules

# The last pivot of [[2, 2], [2, 5]] is 5 - 4 / 2. The division is a kernel in another module.
LAST_PIVOT = """
import numpy as np
from mtl_manifold_miqp.solvers.clusters.costs import cluster_costs
print(round(cluster_costs(np.ones((1, 1)), np.array([[2.0, 2.0, 5.0]]))[0]))
"""
# Room for a kernel's index, but not for its code.
NEARLY_FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))"


def run(package, first=""):
    """The pivot as a new process computes it, and whether that process had to compile."""
    environment = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", first + LAST_PIVOT]
    done = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "compiling" in done.stderr


@pytest.fixture
def package(tmp_path):
    """A copy of the package with one kernel in its cache."""
    copy = tmp_path / mtl.__name__
    shutil.copytree(mtl.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
    assert run(copy) == (3, True)
    return copy


def double_the_division(package):
    callee = package / "solvers/clusters/lanes.py"
    callee.write_text(callee.read_text().replace("spread(-1.0) /", "spread(-2.0) /"))


def test_only_an_edit_to_a_kernel_compiles_its_callers_again(package):
    with open(package / "estimator.py", "a") as module:
        module.write("EDITED = True\n")
    assert run(package) == (3, False)
    double_the_division(package)
    assert run(package) == (1, True)


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
def test_a_full_disk_stops_nothing_and_leaves_no_old_code_in_use(package):
    double_the_division(package)
    assert run(package, NEARLY_FULL_DISK) == (1, True)
    assert run(package) == (1, True)


def test_a_damaged_cache_is_replaced(package):
    (index,), (code,) = package.rglob("*.nbi"), package.rglob("*.nbc")
    index.write_bytes(index.read_bytes()[:100])
    assert run(package) == (3, True)
    whole = code.read_bytes()
    code.write_bytes(whole[:500] + bytes(2000) + whole[2500:])
    assert run(package) == (3, True)
    assert run(package) == (3, False)


def names_read_by(code):
    inner = (constant for constant in code.co_consts if hasattr(constant, "co_names"))
    return set(code.co_names).union(*map(names_read_by, inner))


def test_the_cache_watches_every_kernel_and_all_that_kernels_read():
    needed = {mtl.__name__ + ".core.compilation"}
    for found in pkgutil.walk_packages(mtl.__path__, mtl.__name__ + "."):
        if found.name.endswith("__main__"):
            continue
        module = importlib.import_module(found.name)
        kernels = [kept.py_func for kept in vars(module).values() if isinstance(kept, Dispatcher)]
        needed |= {kernel.__module__ for kernel in kernels}
        own = (kernel.__code__ for kernel in kernels if kernel.__module__ == found.name)
        read = set().union(*map(names_read_by, own))
        for node in ast.parse(Path(module.__file__).read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and read & {name.name for name in node.names}:
                needed.add(resolve_name("." * node.level + node.module, module.__package__))
    ours = (sys.modules[name] for name in needed if name.startswith(mtl.__name__))
    assert {Path(module.__file__) for module in ours} == set(_kernel_modules())


def test_fits_that_overlap_in_threads_restore_the_threads_of_blas():
    def blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    def start_fit():
        started, finish = threading.Event(), threading.Event()

        class Paused(mtl.SingleTaskRidge):
            def _method(self, data):
                started.set()
                finish.wait(60)
                return super()._method(data)

        fit = pool.submit(Paused(alpha=1, intercept_alpha=1).fit, *small_table())
        assert started.wait(60)
        return fit, finish

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        for fit, finish in [start_fit(), start_fit()]:  # the first to start is the first to end
            finish.set()
            fit.result()
        assert blas_threads() == before
