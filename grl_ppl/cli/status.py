"""How a command ends when it has no verdict. Status 1 is kept for `fail` and `inconclusive`."""

import errno
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from grl_ppl.errors import InputError

BAD_INPUT, NO_MEMORY, CRASH, CLOSED_PIPE = 2, 3, 4, 141
_XLA_MEMORY = re.compile("RESOURCE_EXHAUSTED|Out of memory")
"""XLA has no class of error for it, and calls it INTERNAL if a later computation meets it."""


def _out_of_memory(error: BaseException | None) -> bool:
    """Also where a reader has taken that for a damaged file."""
    return error is not None and (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and bool(_XLA_MEMORY.search(str(error))))
        or _out_of_memory(error.__context__)
    )


@contextmanager
def exit_status() -> Iterator[None]:
    """Turn any error into a message and a status."""
    try:
        yield
    except BrokenPipeError, SystemExit:  # Rich turns the first into the second, with status 1.
        raise typer.Exit(CLOSED_PIPE) from None
    except Exception as error:
        if _out_of_memory(error):
            status = NO_MEMORY
            message = (
                "there is not enough memory. Close other programs, ask for fewer draws, runs or "
                "steps, or use a smaller problem or a larger machine."
            )
        elif isinstance(error, InputError):
            status, message = BAD_INPUT, str(error)
        else:
            traceback.print_exc()
            status, message = CRASH, "this was unexpected. Please report it, with the lines above."
        typer.echo(f"error: {message}", err=True)
        raise typer.Exit(status) from None
