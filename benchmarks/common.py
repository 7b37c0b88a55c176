"""What the benchmarks share: a stopwatch, and result files that say where they were measured."""

import os
import platform
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import pandas as pd

RESULTS = Path(__file__).parent / "results"
_PACKAGES = {"numpy", "scipy", "scikit-learn", "numba", "highspy", "pyscipopt"}
_PEERS = {"gpboost", "lightgbm", "statsmodels"}

Result = TypeVar("Result")


def timed(function: Callable[[], Result]) -> tuple[Result, float]:
    """What `function()` returns, and the wall-clock seconds that it took."""
    started = time.perf_counter()
    result = function()
    return result, time.perf_counter() - started


def describe_machine() -> str:
    """The processor, the cores and the versions of the packages that the timings depend on."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = {
        f"{package.name} {package.version}"
        for package in metadata.distributions()
        if package.name.lower() in _PACKAGES | _PEERS
    }
    return (
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}; "
        + ", ".join(sorted(versions, key=str.lower))
    )


def write_results(name: str, table: pd.DataFrame, folder: Path = RESULTS) -> Path:
    """Write `table` to `NAME.csv` in `folder`, and the machine to `NAME.machine.txt`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.machine.txt").write_text(describe_machine() + "\n")
    path = folder / f"{name}.csv"
    table.to_csv(path, index=False, float_format="%.9g")
    return path
