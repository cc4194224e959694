"""The error that bad input raises, and the phrases that its messages share."""

from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from math import inf
from operator import index
from typing import Any
from unicodedata import category, normalize


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _bare(name: str) -> str:
    return normalize("NFKC", name).casefold().strip().removesuffix(".0").lstrip("0")


def nearest(name: str, known: Sequence[str]) -> str | None:
    """What might have been meant. A spreadsheet turns 007 into 7."""
    folded = {_bare(candidate): candidate for candidate in known}
    if (bare := _bare(name)[:200]) in folded:
        return folded[bare]
    near = get_close_matches(bare, folded, n=1, cutoff=0.7)
    return folded[near[0]] if near else None


def unknown(kind: str, name: str, known: Sequence[str], most: int = 8) -> str:
    """Say that `name` is no known `kind`, and what might have been meant."""
    hint = f"Did you mean {near!r}? " if (near := nearest(name, known)) else ""
    if near and near != name and normalize("NFC", near) == normalize("NFC", name):
        hint += "Its accents are stored in another way: copy it. "
    choices = f"Use one of: {listing(known, most)}." if known else "None is defined."
    return f"unknown {kind} {name[:200]!r}. {hint}{choices}"


def whole_number(name: str, value: Any, least: int, most: float = inf) -> int:
    """An integer from `least` to `most`. The other checks of options are in `options.py`."""
    with suppress(TypeError):
        if not isinstance(value, bool) and least <= index(value) <= most:
            return index(value)
    wanted = f"from {least} to {most:,}" if most < inf else f"of at least {least}"
    raise InputError(f"{name} is {value!r:.60}. Give a whole number {wanted}.")


def _harmless(letter: str) -> bool:
    """Also every kind of space, and the joiners that Persian and Indic spelling needs."""
    return letter.isprintable() or category(letter) == "Zs" or letter in "\u200c\u200d"


def printable(text: str) -> str:
    """With control characters spelt out, so that a user's name cannot drive the terminal."""
    return "".join(c if _harmless(c) else repr(c)[1:-1] for c in text)
