"""Reading files within limits: their bytes, unpacked, and their text."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bs4.dammit import UnicodeDammit
from xopen import xopen

from grl_ppl.errors import InputError
from grl_ppl.io.sources import note_read

MOST_TABLE_BYTES = 2 * 2**30
_ENCODINGS = ["utf-8", "windows-1252"]
"""In turn, unless a byte-order mark says otherwise. Detectors that go by the statistics of letters
misread a few accents in short names, even in valid UTF-8."""


def as_path(given: object) -> Path:
    """An argument that has to be a path, with any leading `~` expanded."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{given!r:.60} is not a path. Give the name of a file or a folder.")
    return Path(os.path.expanduser(given))  # noqa: PTH111 Path's own raises on `~log.csv`.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Note `path` as an input, and turn the ways in which reading it can fail into messages."""
    if "\0" in str(path):
        raise InputError(f"{path}: this cannot be a file's name. Check the path.")
    note_read(path)
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path}: cannot read this file ({reason}). Check the path.") from None


def require_size(name: str, size: int, most: int) -> None:
    """Refuse a file that is too long, unpacked."""
    if size > most:
        raise InputError(
            f"{name}: this holds more than the limit of {most // 2**20:,} MB. Check that it is the "
            "right file, or split it."
        )


def unpacked(path: Path, most: int) -> bytes:
    """What a file holds, or standard input for `-`, after any gzip, bzip2 or xz."""
    source = sys.stdin.buffer if str(path) == "-" else path
    try:
        with reading(path), xopen(source, "rb", threads=0) as file:
            if source is path and path.is_file():
                file.seek(most)  # This unpacks without keeping anything.
                require_size(str(path), most + len(file.read(1)), most)
                file.seek(0)
            content: bytes = file.read(most + 1)
    except InputError, MemoryError:
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        raise InputError(f"{path}: this cannot be unpacked ({error}). Is it damaged?") from None
    require_size(str(path), len(content), most)
    return content


def decoded(name: str, content: bytes, encoding: str | None = None) -> str:
    """Text in Unicode or Windows's Western code page, or else in `encoding`."""
    text: str | None = None
    with suppress(UnicodeError, LookupError):
        if encoding or not content:
            text = content.decode(encoding or "utf-8")
        else:
            found = UnicodeDammit(content, user_encodings=_ENCODINGS)
            lost = found.contains_replacement_characters and found.unicode_markup
            text = None if lost else found.unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{name}: this is not text in {encoding or 'Unicode or Windows-1252'}. Save it as "
            "UTF-8 or, for a table, give its --encoding."
        )
    return text.removeprefix("\ufeff")
