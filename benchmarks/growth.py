"""Time each workload at a tenth of its rows and at ten times them, with the memory that the fit adds to its data.

Usage, on Linux: .venv/bin/python benchmarks/growth.py [WORKLOAD ...]
Between two sizes it prints the power of the rows by which time and memory grew.
"""

import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from math import log10
from multiprocessing import get_context
from pathlib import Path

from contenders import run_fhat
from workloads import WORKLOADS, make_data

import fhat as fh

SCALES = (0.1, 1, 10)


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure(name: str, n: int) -> tuple[float, float]:
    """Return the least seconds of the fits that start within 3 s, and the megabytes that the first one adds."""
    x, y = make_data(replace(WORKLOADS[name], n=n), 1)
    run_fhat(name, x[: min(n, 500)].copy(), y[: min(n, 500)])
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, times, added = megabytes("VmRSS"), [], None
    while sum(times) < 3 and len(times) < 5:
        start = time.perf_counter()
        run_fhat(name, x[:n], y[:n])
        times.append(time.perf_counter() - start)
        added = added or max(megabytes("VmHWM") - before, 1)
    return min(times), added


def main() -> None:
    for name in sys.argv[1:] or WORKLOADS:
        smaller = None
        for n in (round(scale * WORKLOADS[name].n) for scale in SCALES):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                try:
                    found = process.submit(measure, name, n).result()
                except fh.DataError as refusal:
                    print(f"{name:12} {n:11,} rows: {refusal}", flush=True)
                    continue
            powers = [f" (n^{log10(now / then):.2f})" for now, then in zip(found, smaller or found, strict=True)]
            seconds, memory = powers if smaller else ("", "")
            print(f"{name:12} {n:11,} rows {found[0]:8.3f} s{seconds:10} {found[1]:7.0f} MB{memory}", flush=True)
            smaller = found


if __name__ == "__main__":
    main()
