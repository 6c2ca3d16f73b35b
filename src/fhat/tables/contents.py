"""A file's bytes, decompressed and decoded."""

import bz2
import gzip
import lzma
import mmap
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fhat.core.errors import DataError, OptionError, warn
from fhat.core.memory import require_memory

BYTES_PER_BYTE = 3
"""About how much memory reading takes for each byte of text."""

# What programs write tables in, apart from UTF-8. Where several fit as well, the first is taken.
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_LATIN = ["cp1252", "cp1250"]
_OTHER_SCRIPTS = ["gb18030", "cp932", "cp949", "big5", "cp1251"]
_OTHER_WORD = re.compile(rb"[\x80-\xff]{3}|(?:[\x81-\x9f][\x40-\x7e]){2}")
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ\x00": lzma}
_SMALLER = "use fewer rows or columns"


def contents(path: Path) -> pa.Buffer:
    """Return a file's bytes, decompressed if they are compressed."""
    with path.open("rb") as stream:
        if path.is_file() and (size := path.stat().st_size):
            require_memory(BYTES_PER_BYTE * size, "Reading it", _SMALLER)
            data = pa.py_buffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        else:  # A pipe tells its size only at its end.
            data = _drain(stream, lambda: 1)
    for magic, module in _COMPRESSIONS.items():
        if starts_with(data, magic):
            source = pa.BufferReader(data)
            try:
                return _drain(module.open(source), lambda: source.tell() / len(data))  # noqa: B023
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise DataError(f"It is compressed, and damaged or cut short ({error}).") from error
    return data


def starts_with(data: pa.Buffer, magic: bytes) -> bool:
    return bool(data[: len(magic)].to_pybytes() == magic)


def _drain(stream: Any, share_read: Any) -> pa.Buffer:
    """Read to the end, but stop as soon as the whole promises to be too large."""
    data = bytearray()
    while block := stream.read(2**24):
        data += block
        require_memory(BYTES_PER_BYTE * len(data) / share_read(), "Reading all that it holds", _SMALLER)
    return pa.py_buffer(data)


def as_utf8(data: pa.Buffer, encoding: str | None) -> pa.Buffer:
    """Return text as UTF-8, without a byte order mark."""
    if encoding or not _is_utf8(data):
        written = data.to_pybytes()
        try:
            data = pa.py_buffer(written.decode(encoding or _likeliest_encoding(written)).encode())
        except LookupError as error:
            raise OptionError(f"encoding={encoding!r} (--encoding) is not the name of an encoding.") from error
        except UnicodeError as error:
            raise DataError(
                f"It is not written in {encoding} ({error}): pass another encoding= (--encoding)."
            ) from error
    return data[3:] if starts_with(data, b"\xef\xbb\xbf") else data


def _is_utf8(data: pa.Buffer) -> bool:
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, ends, data]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    start = data[:4096].to_pybytes()
    return bool(4 * start.count(b"\0") <= len(start))  # In UTF-16, every other byte of plain text is zero.


def _likeliest_encoding(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table of numbers shows little of its language, so the choice is narrowed, and made by disorder alone.
    choices = _WIDE if 0 in data[:4096] else _LATIN + _OTHER_SCRIPTS if _OTHER_WORD.search(data) else _LATIN
    found = from_bytes(data, cp_isolation=choices, threshold=1, preemptive_behaviour=False)
    disorder = {name: match.chaos for match in found for name in match.could_be_from_charset}
    encoding = min((name for name in choices if name in disorder), key=disorder.__getitem__, default=None)
    if encoding is None or (encoding in _WIDE and disorder[encoding] > 0.2):
        raise DataError("It is not text, a workbook or Parquet. If it is text, name its encoding= (--encoding).")
    if encoding not in (*_WIDE, "cp1252"):
        warn(f"fhat took the text's encoding to be {encoding}: if names look wrong, pass encoding= (--encoding).")
    return encoding
