"""Fits to Parquet four times the workers' memory, beside dask-ml: python benchmarks/cluster.py [--rows N] ...

Each fit runs in a process of its own, on a new local cluster with the same settings, after a fit to a few files has
warmed the workers up. fhat fits a tenth of the rows, and then all. Peak memory is the largest resident size that any
worker, or the client, ever had. The exit status is 1 if a goal is missed.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

PEER = Path(os.environ.get("FHAT_PEERS", "~/.cache/fhat-peers")).expanduser() / "dask-ml/bin/python"
FITS = ("lasso", "logistic", "dask-ml")
TIMES_MEMORY, MOST_GROWTH, LEAST_RATIO = 4, 1.15, 3

# Most of a worker's memory is its libraries, which it would pause or spill for in vain. All else is as Dask has it.
SETTINGS = {"distributed.worker.memory.pause": False, "distributed.worker.memory.spill": False}
PEER_SETTINGS = {"distributed.worker.memory.terminate": False}  # It may pass the limit, so that it always gets a time.


def truth(columns):
    return np.resize([1.0, -0.5, 0.25, 0.0], columns) / np.sqrt(columns / 4)


def write(folder, options, number):
    rng = np.random.default_rng(number)
    x = rng.standard_normal((options.columns, options.file_rows))
    x[1:] += 0.5 * x[0]
    eta = truth(options.columns) @ x
    table = pd.DataFrame(x.T).add_prefix("x")
    table["y"], table["sold"] = eta + rng.normal(size=len(eta)), (eta + rng.logistic(size=len(eta)) > 0).astype(int)
    table.to_parquet(folder / f"{number:06}.parquet", use_dictionary=False)


def fit(options, files):
    import dask.dataframe as dd

    table, names = dd.read_parquet(files), [f"x{j}" for j in range(options.columns)]
    if options.fit == "dask-ml":
        from dask_ml.linear_model import LogisticRegression

        both = table[[*names, "sold"]].astype(float).to_dask_array(lengths=True)
        x, y = both[:, :-1], both[:, -1]
        # It has no unpenalised default, so the penalty is made negligible.
        brief = {"max_iter": 1} if len(files) <= options.workers else {}
        return LogisticRegression(C=1e9, solver=options.solver, **brief).fit(x, y).coef_
    import fhat as fh

    if options.fit == "lasso":
        return fh.Lasso(cv=10).fit(table[names], table["y"]).coef_
    return fh.Logistic().fit(table[names], table["sold"]).coef_


def peak():
    """Return this process's greatest resident size, in MB."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure(options):
    import dask
    from distributed import Client

    files = sorted(map(str, Path(options.folder).glob("*.parquet")))[: max(options.rows // options.file_rows, 1)]
    with (
        dask.config.set(SETTINGS | (PEER_SETTINGS if options.fit == "dask-ml" else {})),
        Client(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory * 1e6,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=options.folder,
            silence_logs=40,
        ) as client,
    ):
        fit(options, files[: options.workers])

        def cpu():
            return time.process_time() + sum(client.run(time.process_time).values())

        workers, used, start = client.run(os.getpid), cpu(), time.perf_counter()
        coef = fit(options, files)
        result = {"seconds": time.perf_counter() - start, "cpu seconds": cpu() - used}
        result |= {"worker MB": max(client.run(peak).values()), "client MB": peak()}
        result |= {"workers lost": len(workers.items() - client.run(os.getpid).items())}
        print(json.dumps(result | {"coef": coef.tolist()}))


def run(options, name, rows, folder):
    """Measure one fit in a new process, and print its line. Return None if it fails."""
    given = {key: getattr(options, key) for key in ("columns", "file_rows", "workers", "memory", "solver")}
    given |= {"rows": rows, "fit": name, "folder": folder}
    command = [options.peer if name == "dask-ml" else sys.executable, __file__]
    command += [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
    print(f"{name:9}{rows:>12,} rows", end="  ", flush=True)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0) as child:
        try:
            out, errors = child.communicate(timeout=options.limit)
        except subprocess.TimeoutExpired:
            out, errors = "", f"it did not finish in {options.limit:g} s"
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)  # With its workers.
    if not out.strip():
        print("failed:", errors.strip().rpartition("\n")[2][:200])
        return None
    result = json.loads(out)
    miss = np.abs(result["coef"] - truth(options.columns)).max()
    figures = ", ".join(f"{round(value, 1):,} {key}" for key, value in result.items() if key != "coef")
    print(f"{figures}, coefficients within {miss:.1g} of the truth", flush=True)
    return result


def race(options):
    if "dask-ml" in options.fits and not Path(options.peer).exists():
        sys.exit(f"There is no {options.peer}: run benchmarks/install-peers, or pass --peer.")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        with ProcessPoolExecutor(options.workers) as pool:
            list(pool.map(partial(write, Path(folder), options), range(options.rows // options.file_rows)))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(f"{size / 1e9:.2f} GB of Parquet; {options.workers} workers of {options.memory:g} MB", flush=True)
        tenths = {name: run(options, name, options.rows // 10, folder) for name in options.fits if name != "dask-ml"}
        wholes = {name: run(options, name, options.rows, folder) for name in options.fits}

    times = size / (options.workers * options.memory * 1e6)
    goals = {f"The Parquet is {times:.2f} times the workers' memory (at least {TIMES_MEMORY})": times >= TIMES_MEMORY}
    goals["Every fit finished, and fhat's lost no worker"] = all([*tenths.values(), *wholes.values()]) and not any(
        wholes[name]["workers lost"] for name in tenths
    )
    for name in (name for name in tenths if tenths[name] and wholes[name]):
        growth = max(wholes[name][key] / tenths[name][key] for key in ("worker MB", "client MB"))
        goals[f"{name}: ten times the rows take {growth:.2f} times the memory (at most {MOST_GROWTH})"] = (
            growth <= MOST_GROWTH
        )
    if (ours := wholes.get("logistic")) and (theirs := wholes.get("dask-ml")):
        ratio, gap = theirs["seconds"] / ours["seconds"], np.abs(np.subtract(ours["coef"], theirs["coef"])).max()
        goals[f"logistic: {ratio:.2f} times as fast as dask-ml (at least {LEAST_RATIO})"] = ratio >= LEAST_RATIO
        goals[f"logistic: the two sets of coefficients differ by {gap:.1g} (at most 0.001)"] = gap <= 1e-3
    for goal, met in goals.items():
        print("met   " if met else "MISSED", goal)
    sys.exit(not all(goals.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--file-rows", type=int, default=60_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=float, default=610, help="MB for each worker")
    parser.add_argument("--fits", nargs="+", choices=FITS, default=FITS)
    parser.add_argument("--limit", type=float, default=600, help="seconds for each run")
    parser.add_argument("--peer", default=PEER, help="a Python that has dask-ml")
    parser.add_argument("--solver", default="lbfgs", help="dask-ml's: lbfgs, newton, or its default, admm")
    parser.add_argument("--folder", help="where to write the table, which is deleted afterwards")
    parser.add_argument("--fit", choices=FITS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (measure if arguments.fit else race)(arguments)
