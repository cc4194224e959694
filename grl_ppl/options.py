"""Checks of options: the numbers, switches and names that tune a method.

A check is a function `(name, value, …)`. It returns the value as a plain Python object, so NumPy
and JAX scalars are accepted, or it raises an `InputError` that names the option and says what to
give. Call one directly:

    draws = whole_number("draws", draws, 1)

or, where options are collected by name or arrive as text, attach it to an annotation such as
`Count`, and pass the function's options through `checked`. Arrays of data are checked by
`model/inputs.py`.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from math import inf
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from grl_ppl.errors import InputError, unknown
from grl_ppl.errors import whole_number as whole_number

LARGEST = 1e100
"""The bound on a real option, so that its square is a float too."""

_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "off", "0"], False)


def between(
    name: str, value: Any, least: float = 0, most: float = 1, *, closed: bool = True
) -> float:
    """A number in the interval from `least` to `most`, which includes its ends if `closed`."""
    number: Any = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, bool) and isinstance(number, Real):
        with suppress(OverflowError):
            if least <= float(number) <= most and (closed or number not in (least, most)):
                return float(number)
    if closed:
        wanted = f"from {least:g} to {most:g}" if most < inf else f"of at least {least:g}"
    else:
        wanted = f"above {least:g}" + (f" and below {most:g}" if most < inf else "")
    kind = "finite number" if most == inf and not closed else "number"
    raise InputError(f"{name} is {number!r:.60}. Give a {kind} {wanted}.")


def positive(name: str, value: object) -> float:
    """A finite number above 0."""
    return between(name, value, 0, inf, closed=False)


def switch(name: str, value: object) -> bool:
    """True or False, also as 1 or 0, or as a word such as `yes`."""
    if (truth := _TRUTH.get(str(value).lower())) is None:
        raise InputError(f"{name} is {value!r:.60}. Give true or false.")
    return truth


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """One of the names in `choices`. The error suggests the nearest."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(unknown(name, str(value), list(choices), most=len(choices)))
    return str(value)


def each[A](check: Callable[..., float], name: str, array: A, *bounds: float) -> A:
    """A NumPy array, all of whose elements pass `between` or `positive`."""
    values: Any = array
    for extreme in (values.min(), values.max()) if values.size else ():
        check(name, extreme, *bounds)
    return array


def at_most(name: str, count: int, most: int, what: str, remedy: str = "Ask for fewer.") -> int:
    """A size that follows from an option, refused before it takes minutes or gigabytes."""
    if count > most:
        raise InputError(f"{name}: this makes {count:,} {what}; the limit is {most:,}. {remedy}")
    return count


Count = Annotated[int, partial(whole_number, least=1, most=10**9)]
CountOrZero = Annotated[int, partial(whole_number, least=0, most=10**9)]
Number = Annotated[float, partial(between, least=-LARGEST, most=LARGEST)]
NonNegative = Annotated[float, partial(between, least=0, most=LARGEST)]
Positive = Annotated[float, partial(between, least=1 / LARGEST, most=LARGEST)]
Probability = Annotated[float, between]


def checked(function: Callable[..., object], options: Mapping[str, object]) -> dict[str, Any]:
    """Keyword arguments for `function`, checked against its annotations and read from any text.

    The options are its keyword-only parameters that have defaults. Each is annotated with `bool`,
    a `Literal` of names, `Annotated[int | float, check]`, or a union of classes, in which text
    stands for a `Path`. Any of these may also allow None.
    """
    kinds = get_type_hints(function, include_extras=True)
    names = function.__kwdefaults__ or ()
    return {
        name: _checked(name, value, kinds[one_of("option", name, names)])
        for name, value in options.items()
    }


def _checked(name: str, value: object, annotation: Any) -> object:
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if value is None and NoneType in kinds:
        return None
    kind = kinds[0]
    if get_origin(kind) is Annotated:
        number_type, check = get_args(kind)
        return check(name, _as_number(value, number_type))
    if get_origin(kind) is Literal:
        return one_of(name, value, get_args(kind))
    if kind is bool:
        return switch(name, value)
    if Path in kinds and isinstance(value, str):
        return Path(value)
    if not isinstance(value, kinds):
        wanted = " or a ".join(kind.__name__ for kind in kinds if kind is not NoneType)
        raise InputError(f"{name} is {value!r:.60}. Give a {wanted}.")
    return value


def _as_number(value: Any, number_type: type) -> object:
    """Text as a number, and 5.0 as 5 where a count is wanted. The rest is left to the check."""
    with suppress(TypeError, ValueError):
        number = float(value) if isinstance(value, str) else value
        whole = number_type is int and not hasattr(number, "__index__") and number % 1 == 0
        return int(number) if whole else number
    return value
