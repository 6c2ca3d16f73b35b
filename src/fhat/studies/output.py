"""A study's folder, which never holds files of two runs."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fhat.core.errors import OptionError
from fhat.core.files import PathLike

Files: TypeAlias = Mapping[str, Callable[[Path], object]]
"""For each file's name, what writes it."""

DRAFT = ".fhat-draft-"
OUTPUTS = ("report.html", "model.fhat", "rows.csv", "study.json")
"""All that any study writes. `study.json` comes last and goes first, so it marks a whole run."""


def check_folder(folder: Path, source: Path) -> None:
    """Refuse, before any work is done, a folder that cannot be written or whose outputs would replace the table."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OptionError(f"{str(nearest)!r} is not a folder that can be written to: choose another --out.")
    if source.resolve() in [(folder / name).resolve() for name in OUTPUTS]:
        raise OptionError(f"The study would overwrite its own table, {str(source)!r}: choose another --out.")


def publish(files: Files, folder: PathLike) -> list[Path]:
    """Write all of `files` aside, and only then put them in the place of an earlier study's."""
    target = Path(folder).expanduser()
    target.mkdir(parents=True, exist_ok=True)
    for killed in target.glob(f"{DRAFT}*"):
        shutil.rmtree(killed, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=target) as draft:
        for name, write in files.items():
            write(Path(draft, name))
        for name in reversed([*files, *_earlier_outputs(target), "study.json"]):
            (target / name).unlink(missing_ok=True)
        return [Path(draft, name).replace(target / name) for name in OUTPUTS if name in files]


def _earlier_outputs(folder: Path) -> list[str]:
    """Return the files of the study that is in `folder`. A file of the user's that shares a name is not one."""
    try:
        listed = json.loads((folder / "study.json").read_text(encoding="utf-8"))["files"]
        return [name for name in OUTPUTS if name in listed]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def write_json(facts: Mapping[str, Any], path: Path) -> None:
    """Write strict JSON, with null for a number that is not finite. `facts["files"]` lists the study's files."""
    path.write_text(json.dumps(_plain(facts), indent=2, ensure_ascii=False) + "\n", "utf-8", errors="replace")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)
