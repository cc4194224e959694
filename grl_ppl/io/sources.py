"""Which files were read as input, so that nothing is saved over them.

A file is known by what the system says of it, which is the same under every link and spelling.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

type Source = tuple[int, int, int, int]
"""A file's device, number, size and time of change. A later file can reuse the number alone."""

_BY_THIS_PROCESS: set[Source] = set()
_READ = ContextVar("read", default=_BY_THIS_PROCESS)


def _source(status: os.stat_result) -> Source:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def note_read(path: Path) -> None:
    """Remember a file, or for `-` the one that standard input comes from."""
    with suppress(OSError, ValueError):  # Whoever reads it reports a bad path.
        _READ.get().add(_source(os.fstat(0) if str(path) == "-" else path.stat()))


def was_read(path: Path, also: Collection[Source] = ()) -> bool:
    """Whether this is one of the files that were noted, or one of `also`."""
    return path.exists() and _source(path.stat()) in {*_READ.get(), *also}


@contextmanager
def read_apart() -> Iterator[set[Source]]:
    """Yield a new record of files, which stands in for the process's own during the block."""
    token = _READ.set(set())
    try:
        yield _READ.get()
    finally:
        _READ.reset(token)
