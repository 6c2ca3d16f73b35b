"""The arguments that every command reads a table by."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

File: TypeAlias = Annotated[Path, typer.Argument(metavar="FILE", help="The table.", show_default=False)]
