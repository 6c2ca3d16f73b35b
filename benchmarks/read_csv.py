"""Time `read_table` on a clean CSV, as a ratio to `pyarrow.csv` alone: python benchmarks/read_csv.py [GIGABYTES [RUNS]]

The table has ten columns of measurements, five of counts, four of levels and one of dates. Each reader's best
run counts. Arrow's time is to its own table; fhat's is to a DataFrame.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fhat import read_table


def write(path: Path, size: float, n: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(50, 20, n).round(6) for j in range(10)}
    columns |= {f"n{j}": rng.poisson(10.0**j, n) for j in range(5)}
    columns |= {f"g{j}": rng.choice(["north", "south", "east", "west"], n) for j in range(4)}
    columns["day"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, n)
    block = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.table(columns), block, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    )
    rows = block.getvalue()
    with path.open("wb") as stream:
        stream.write(",".join(columns).encode() + b"\n")
        while stream.tell() < size:
            stream.write(rows)


def seconds(read, path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write(path, float(sys.argv[1] if sys.argv[1:] else 1) * 1e9)
        runs = [
            [seconds(read, path) for read in (pyarrow.csv.read_csv, read_table)]
            for _ in range(int(sys.argv[2]) if sys.argv[2:] else 2)
        ]
        arrow, ours = np.min(runs, axis=0)
        print(f"{path.stat().st_size / 1e9:.2f} GB: pyarrow {arrow:.2f} s, fhat {ours:.2f} s, ratio {ours / arrow:.2f}")
