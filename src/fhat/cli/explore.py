"""`fhat explore`."""

from pathlib import Path
from typing import Annotated

import typer

from fhat.cli.options import File, Reading, reads_tables


@reads_tables
def explore(
    file: File,
    reading: Reading,
    other: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="A second table to compare with.", show_default=False)
    ] = None,
) -> None:
    """Describe a table's columns, and show what is wrong with the data."""
    print(reading.read(file))
