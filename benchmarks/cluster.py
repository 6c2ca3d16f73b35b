"""Fits to Parquet several times the workers' memory, beside dask-ml: python benchmarks/cluster.py [--rows N] ...

Each fit runs in a process of its own on a new local cluster, first on a tenth of the rows and then on all. A fit to
one file warms the workers up. Peak memory is the largest resident size that any worker, or the client, ever had.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

PEER = Path(os.environ.get("FHAT_PEERS", "~/.cache/fhat-peers")).expanduser() / "dask-ml/bin/python"
FITS = ("lasso", "logistic", "dask-ml")


def truth(columns):
    return np.resize([1.0, -0.5, 0.25, 0.0], columns) / np.sqrt(columns / 4)


def write(folder, options):
    for number in range(options.rows // options.file_rows):
        rng = np.random.default_rng(number)
        x = rng.standard_normal((options.columns, options.file_rows))
        x[1:] += 0.5 * x[0]
        eta = truth(options.columns) @ x
        table = pd.DataFrame(x.T).add_prefix("x")
        table["y"], table["sold"] = eta + rng.normal(size=len(eta)), (eta + rng.logistic(size=len(eta)) > 0).astype(int)
        table.to_parquet(folder / f"{number:06}.parquet", use_dictionary=False)


def fit(options, files):
    import dask.dataframe as dd

    name, columns = options.fit, options.columns
    table, names = dd.read_parquet(files), [f"x{j}" for j in range(columns)]
    if name == "dask-ml":
        from dask_ml.linear_model import LogisticRegression

        both = table[[*names, "sold"]].astype(float).to_dask_array(lengths=True)
        x, y = both[:, :-1], both[:, -1]
        # It has no unpenalised default, so the penalty is made negligible.
        return LogisticRegression(C=1e9, solver=options.solver).fit(x, y).coef_
    import fhat as fh

    if name == "lasso":
        return fh.Lasso().fit(table[names], table["y"]).coef_
    return fh.Logistic().fit(table[names], table["sold"]).coef_


def peak():
    """Return this process's greatest resident size, in MB."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def measure(options):
    from distributed import Client

    files = sorted(map(str, Path(options.folder).glob("*.parquet")))[: options.rows // options.file_rows]
    with Client(
        n_workers=options.workers,
        threads_per_worker=1,
        memory_limit=options.memory * 1e6 or None,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=options.folder,
        silence_logs=40,
    ) as client:
        fit(options, files[: options.workers])

        def cpu():
            return time.process_time() + sum(client.run(time.process_time).values())

        start, used = time.perf_counter(), cpu()
        coef = fit(options, files)
        result = {"seconds": time.perf_counter() - start, "cpu seconds": cpu() - used}
        result |= {"worker MB": max(client.run(peak).values()), "client MB": peak()}
        print(json.dumps(result | {"worst coefficient": float(np.abs(coef - truth(options.columns)).max())}))


def race(options):
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        write(Path(folder), options)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        memory = options.workers * options.memory * 1e6
        print(f"{size / 1e9:.2f} GB of Parquet, {size / memory:.1f} times the workers' memory")
        for name in options.fits:
            for rows in (options.rows // 10, options.rows):
                given = {key: getattr(options, key) for key in ("columns", "file_rows", "workers", "memory", "solver")}
                given |= {"rows": rows, "fit": name, "folder": folder}
                command = [options.peer if name == "dask-ml" else sys.executable, __file__]
                command += [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
                with subprocess.Popen(
                    command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
                ) as run:
                    try:
                        out, errors = run.communicate(timeout=options.limit)
                        said = out.strip() or f"failed: {errors.strip().splitlines()[-1][:200]}"
                    except subprocess.TimeoutExpired:
                        os.killpg(run.pid, 9)  # With its workers.
                        said = f"did not finish in {options.limit:g} s"
                print(f"{name:9}{rows:>13,} rows  {said}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=16_200_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--file-rows", type=int, default=60_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=float, default=800, help="MB for each worker")
    parser.add_argument("--fits", nargs="+", choices=FITS, default=FITS)
    parser.add_argument("--limit", type=float, default=1800, help="seconds for each run")
    parser.add_argument("--peer", default=PEER, help="a Python that has dask-ml")
    parser.add_argument("--solver", default="lbfgs", help="dask-ml's: lbfgs, newton, or its default, admm")
    parser.add_argument("--folder", help="where to write the table, which is deleted afterwards")
    parser.add_argument("--fit", choices=FITS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (measure if arguments.fit else race)(arguments)
