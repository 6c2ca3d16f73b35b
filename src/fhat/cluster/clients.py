"""Starting, reaching and checking a cluster, and running `remote.offload`'s work on it."""

import logging
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any

import cloudpickle
import dask
import distributed

from fhat import __version__
from fhat.core import parallel, remote
from fhat.core.errors import OptionError, listing, silence
from fhat.core.estimator import check_number
from fhat.core.memory import memory_limit

MEMORY_SHARE = 0.5  # Of the machine's, for all the workers of a local cluster.
LEAST_MEMORY = 1e9  # For each worker, unless their number is given.
MAX_RUNNING = 512  # Each running task has a thread here that waits for it.
PATIENCE = 0.25  # Seconds between two looks at Ctrl-C and the time budget.


@contextmanager
def local_cluster(workers: int | None = None, memory: float | None = None) -> Iterator[Any]:
    """Start a worker process for each core, with `memory` bytes among them, and give their client.

    The cluster listens on the loopback interface only, and serves no dashboard.
    """
    memory = memory or MEMORY_SHARE * memory_limit()
    if workers is None or workers == -1:
        workers = max(int(min(parallel.thread_count(), memory / LEAST_MEMORY)), 1)
    check_number("The number of workers", workers, 1, whole=True)
    each = memory / workers
    no_pages: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    # A pass holds nothing that could be spilled, so a worker that paused for memory would never go on.
    settings = no_pages | {"distributed.worker.memory.pause": False}
    with (
        tempfile.TemporaryDirectory(prefix="fhat-") as scratch,
        dask.config.set(settings | {"temporary-directory": scratch}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=int(each) if each < float("inf") else "auto",
            host="127.0.0.1",
            # Dask opens an HTTP port even with no dashboard, and by default on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@contextmanager
def connect(address: str, seconds: float = 10) -> Iterator[Any]:
    """Give a client of the scheduler at `address`."""
    try:
        client = distributed.Client(address, timeout=seconds)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"No Dask scheduler answers at {address!r} ({error}): check the address, and that it is running."
        ) from None
    with client:
        yield client


@contextmanager
def using(client: Any) -> Iterator[None]:
    """Run the block's studies, forests and bootstraps on the workers of a Dask client, or of a scheduler's address."""
    if isinstance(client, str):
        with connect(client) as connected, using(connected):
            yield
        return
    if not isinstance(client, distributed.Client):
        raise OptionError(f"client must be a Dask Client or a scheduler's address, not a {type(client).__name__}.")
    check_workers(client)
    with dask.config.set(scheduler=client.get), remote.sending(partial(_send, client)):
        yield


def check_workers(client: Any = None) -> None:
    """Refuse a cluster (by default the current one, if any) with no workers, or with another fhat than this one."""
    if client is None:
        with suppress(ValueError):
            client = distributed.default_client()
        if client is None or not client.nthreads():  # An adaptive cluster starts its workers when there is work.
            return

    def version() -> str:  # A local function is sent whole, so it also runs where there is no fhat.
        try:
            return f"fhat {import_module('fhat').__version__}"
        except ImportError:
            return "no fhat"

    if not (found := client.run(version)):
        raise OptionError(f"The scheduler at {client.scheduler.address} has no workers: start some with `dask worker`.")
    found["the scheduler"] = client.run_on_scheduler(version)
    if others := [f"{where} has {has}" for where, has in found.items() if has != f"fhat {__version__}"]:
        raise OptionError(
            f"This is fhat {__version__}, but {listing(others, most=3, quote=False)}: "
            "install the same version everywhere, and restart them."
        )


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Make the cluster's failure an `OSError`, which ends a study where another would only leave a candidate out."""
    try:
        yield
    except distributed.KilledWorker as error:
        raise ConnectionError(
            "Every worker that tried one task died, most likely for want of memory: give the workers more (--memory), "
            "or use smaller partitions or a smaller sample."
        ) from error
    except distributed.client.FutureCancelledError as error:
        raise ConnectionError(f"The cluster could not finish a task: {error}") from error


@contextmanager
def _send(client: Any, function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    # As a task's result, unlike scattered data, it can be made again after the loss of every worker that held it.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        sent = client.submit(pickle.loads, cloudpickle.dumps(function), key=f"fhat-data-{uuid.uuid4().hex}")

    def call(*arguments: Any) -> Any:
        future = client.submit(partial(_run, arguments), sent, key=f"fhat-task-{uuid.uuid4().hex}")
        try:
            while not future.done():
                parallel.checkpoint()
                with suppress(TimeoutError):
                    future.exception(timeout=PATIENCE)
            with explaining_losses():
                return future.result()
        finally:
            future.release()

    try:
        with parallel.threads(min(2 * max(sum(client.nthreads().values()), 1), MAX_RUNNING)):
            yield call
    finally:
        sent.release()


def _run(arguments: tuple[Any, ...], function: Callable[..., Any]) -> Any:
    with parallel.threads(1), silence():  # Dask runs a task on each of a worker's cores.
        return function(*arguments)
