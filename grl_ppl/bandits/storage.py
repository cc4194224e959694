"""A bandit as a JSON file. docs/bandits.md describes the format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from grl_ppl.errors import InputError
from grl_ppl.io.files import reading
from grl_ppl.io.sources import read_apart
from grl_ppl.io.writing import staged

FORMAT = "grl_ppl bandit"
VERSION = 1


def _checksum(state: Any) -> int:
    """Of the values, so that spacing and line endings do not matter."""
    return crc32(json.dumps(state, sort_keys=True).encode())


def write(state: dict[str, Any], path: Path) -> None:
    """Replace the file only once the new one is whole."""
    if path.name in ("", "..") or "\0" in str(path):
        raise InputError(f"{path}: this cannot be a file's name. Give one such as bandit.json.")
    head = {"format": FORMAT, "format_version": VERSION, "checksum": _checksum(state)}
    with staged(path.parent) as scratch:
        (scratch / path.name).write_text(json.dumps(head | {"bandit": state}) + "\n", "utf-8")


def read[T](path: Path, restore: Callable[[Any], T]) -> T:
    """`restore` of what `write` was given."""
    with read_apart(), reading(path):  # It may be saved again in the same place.
        content = path.read_bytes()
    unusable = InputError(
        f"{path}: this is not a saved bandit, or it is damaged or was edited. Give a file written "
        "by Bandit.save."
    )
    try:
        saved = json.loads(content)
        kind, version = saved["format"], saved["format_version"]
    except LookupError, RecursionError, TypeError, ValueError:
        raise unusable from None
    if kind == FORMAT and isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path}: this bandit has format version {version!r}, and this release reads version "
            f"{VERSION}. Upgrade grl_ppl."
        )
    if (kind, version) != (FORMAT, VERSION) or saved.get("checksum") != _checksum(
        saved.get("bandit")
    ):
        raise unusable
    try:
        return restore(saved["bandit"])
    except LookupError, OverflowError, TypeError, ValueError:
        raise unusable from None
