"""Tables that may not fit in memory, as `fhat study` and `fhat predict` open them."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fhat.cli.options import Reading
from fhat.core.errors import OptionError, count, warn

if TYPE_CHECKING:
    import pandas as pd

IN_MEMORY_SHARE = 1 / 8  # A study holds several copies of its table.
STREAMED_BYTES = 2**26
MAX_NOTES = 5


@contextmanager
def study_source(
    file: Path,
    reading: Reading,
    kinds: Mapping[str, str],
    scheduler: str | None,
    gigabytes: float | None,
    sample: int | None,
    jobs: int | None,
) -> Iterator[tuple[Any, Any]]:
    """Give the table, and a cluster's client or None. Parquet that is too large stays in partitions."""
    from fhat.core import remote
    from fhat.core.estimator import check_number
    from fhat.core.memory import memory_limit
    from fhat.tables.parts import parquet_files, pieces

    if gigabytes is not None:
        check_number("--memory", gigabytes, 1)
    files, memory = parquet_files(file), 1e9 * gigabytes if gigabytes else memory_limit()
    if not files and (gigabytes, sample) != (None, None):
        raise OptionError(f"--memory and --sample apply to Parquet, and {str(file)!r} is no such file.")
    with ExitStack() as stack:
        client = stack.enter_context(remote.cluster().connect(scheduler)) if scheduler else None
        if files and (sample is not None or sum(piece.size for piece in pieces(files)) > IN_MEMORY_SHARE * memory):
            client = client or stack.enter_context(remote.cluster().local_cluster(jobs, memory / 2))
            yield remote.cluster().read_parquet(files, reading.gap or ()), client
        else:
            yield reading.read(file, kinds), client


def answers(
    file: Path, reading: Reading, model: Any, answer: Callable[["pd.DataFrame"], "pd.DataFrame"]
) -> Iterator["pd.DataFrame"]:
    """Yield `answer` for the whole table, or for one batch after another of large Parquet."""
    from fhat.studies.predictions import learned_kinds, learned_levels
    from fhat.tables.parts import batches, parquet_files, pieces
    from fhat.tables.read import blank_gaps

    files, notes = parquet_files(file), 0
    if not files or sum(piece.size for piece in pieces(files)) <= STREAMED_BYTES:
        yield answer(reading.read(file, learned_kinds(model), learned_levels(model)))
        return
    for batch in batches(files):
        with warnings.catch_warnings(record=True) as caught:
            table = answer(blank_gaps(batch, reading.gap or ()))
        for note in caught:
            if (notes := notes + 1) <= MAX_NOTES:
                warn(f"Rows {batch.index[0]:,} to {batch.index[-1]:,}: {note.message}")
        yield table
    if notes > MAX_NOTES:
        warn(f"Later rows had {count(notes - MAX_NOTES, 'more note')} like these.")
