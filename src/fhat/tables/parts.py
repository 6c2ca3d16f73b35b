"""A table in several Parquet files, or in one too large to read at once."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from fhat.core.errors import DataError, listing
from fhat.core.memory import require_memory

PIECE_BYTES = 2**25
BATCH_CELLS = 2**21


@dataclass(frozen=True)
class Piece:
    """Some row groups of a file, and about how many bytes they take in memory."""

    file: Path
    row_groups: tuple[int, ...]
    size: int


def parquet_files(path: Path) -> list[Path]:
    """Return the Parquet files that a name, a folder or a pattern stands for, with part.9 before part.10.

    The list is empty for a single file of another kind, or one that is not there.
    """
    path = path.expanduser()
    if path.is_file():
        return [path] * _is_parquet(path)
    if path.is_dir():
        files = [file for file in path.iterdir() if not file.name.startswith(("_", "."))]
    elif path.exists() or not re.search(r"[*?\[]", str(path)):
        return []
    else:
        files = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207  (the pattern may be absolute)
    if not files:
        raise DataError(f"There are no files in {str(path)!r}.")
    if others := [file.name for file in files if not (file.is_file() and _is_parquet(file))]:
        raise DataError(
            f"A table in several files must be Parquet, and {str(path)!r} has {listing(sorted(others), most=3)}: "
            "name one file, or give a pattern such as 'parts/*.parquet'."
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def pieces(files: Sequence[Path]) -> list[Piece]:
    """Cut files with the same columns into pieces of about `PIECE_BYTES`, or of one row group if that is larger."""
    found, columns = [], None
    for file in files:
        with _opened(file) as opened:
            names, facts = set(read_piece(Piece(file, (), 0))), opened.metadata
        if names != (columns := columns or names):
            raise DataError(
                f"{str(files[0])!r} and {str(file)!r} differ in the column {listing(sorted(names ^ columns))}."
            )
        groups, size = list[int](), 0
        for at in range(facts.num_row_groups):
            group = facts.row_group(at)
            groups.append(at)
            size += max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
            if size >= PIECE_BYTES or at == facts.num_row_groups - 1:
                found.append(Piece(file.absolute(), tuple(groups), size))
                groups, size = [], 0
    return found or [Piece(files[0], (), 0)]


def read_piece(piece: Piece) -> pd.DataFrame:
    with _opened(piece.file) as opened:
        return as_pandas(opened.read_row_groups(piece.row_groups, use_threads=False))


def read_whole(files: Sequence[Path], numbered: bool) -> pd.DataFrame:
    """Return all the rows, numbered from 1 or else from 0."""
    found = pieces(files)
    require_memory(2 * sum(piece.size for piece in found), "Reading it", "use Dask's read_parquet, or `fhat study`")
    whole = concatenate([read_piece(piece) for piece in found])
    return whole.set_axis(pd.RangeIndex(int(numbered), len(whole) + numbered))


def batches(files: Sequence[Path]) -> Iterator[pd.DataFrame]:
    """Yield the rows in order, a bounded number at a time, numbered from 1."""
    first = 1
    for piece in pieces(files):
        with _opened(piece.file) as opened:
            for batch in opened.iter_batches(1 + BATCH_CELLS // max(len(opened.schema), 8), piece.row_groups):
                yield as_pandas(batch).set_axis(pd.RangeIndex(first, first := first + len(batch)))
    if first == 1:
        raise DataError("The table has no rows.")


def concatenate(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join a table's parts. A categorical whose parts list different levels gets them all, sorted."""
    whole = pd.concat(frames)
    levels = [name for name, dtype in frames[0].dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    return whole.astype(dict.fromkeys(levels, "category")) if levels else whole


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(5) == b"PAR1\x15"


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with ParquetFile(file) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {str(file)!r}. It is Parquet, but damaged or cut short ({error}).") from error


def as_pandas(rows: Any) -> pd.DataFrame:
    frame = rows.to_pandas(date_as_object=False, use_threads=False)
    if any(frame.index.names):  # An index with a name is a column that pandas set aside.
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
    return frame
