"""The type checker behind `pytest --shapes`, which jaxtyping's import hook puts on every function.

It checks array types alone, since many tests pass other arguments of a wrong type on purpose. An
axis must have one size throughout a call, and the size that it has in the problem at hand.
"""

from annotationlib import Format, get_annotations
from dataclasses import is_dataclass
from functools import cache, wraps
from typing import get_args, get_origin
from weakref import WeakValueDictionary

import numpy as np
from beartype import beartype
from beartype.door import die_if_unbearable
from jaxtyping import AbstractArray, Shaped, jaxtyped

_CHECKED = WeakValueDictionary()


def _names_an_array(hint):
    if isinstance(hint, type) and issubclass(hint, AbstractArray):
        return True
    if hasattr(alias := get_origin(hint) or hint, "__value__"):
        return alias.__module__ == "grl_ppl.arrays" and _names_an_array(alias.__value__)
    return any(_names_an_array(part) for part in get_args(hint))


def _array_hints(annotations):
    return {name: hint for name, hint in annotations.items() if _names_an_array(hint)}


@cache
def _fields(kind):
    """Of our dataclasses and named tuples."""
    if not (
        kind.__module__.startswith("grl_ppl.") and (is_dataclass(kind) or tuple in kind.__mro__)
    ):
        return {}
    bases = reversed(kind.__mro__)
    return _array_hints(
        {k: v for b in bases for k, v in get_annotations(b, format=Format.FORWARDREF).items()}
    )


def _sizes(value):
    """Those of a layout or a problem, or of the one that `value` holds."""
    fields = getattr(value, "__dict__", {}) if type(value).__module__.startswith("grl_ppl.") else {}
    match type(value).__name__:
        case "Layout":
            state, action = value.available.shape[-2:]
            return {"state": state, "action": action, "edge": value.state.shape[-1]}
        case "Problem":
            return _sizes(value.mdp) | {"parameter": len(value.prior), "row": value.rows.count}
    held = [fields[name] for name in ("problem", "process", "tracker", "mdp") if name in fields]
    return _sizes(held[0]) if held else {}


def _bind(values):
    for axis, size in next(filter(None, map(_sizes, values)), {}).items():
        assert isinstance(np.broadcast_to(0, size), Shaped[np.ndarray, axis])


def _check_fields(record):
    with jaxtyped("context"):
        _bind([record])
        for name, hint in _fields(type(record)).items():
            prefix = f"{type(record).__qualname__}.{name}: "
            die_if_unbearable(getattr(record, name), hint, exception_prefix=prefix)
    if is_dataclass(record):
        _CHECKED[id(record)] = record


def checked(function):
    """Records are checked when they are passed or returned, as JAX also builds them of dummies."""
    function.__annotations__ = _array_hints(function.__annotations__)
    typed = beartype(function) if function.__annotations__ else function

    @wraps(function)
    def wrapper(*args, **kwargs):
        if function.__name__ in ("__init__", "__post_init__") and is_dataclass(args[0]):
            return function(*args, **kwargs)
        values = [*args, *kwargs.values()]
        for value in values:
            if _fields(type(value)) and id(value) not in _CHECKED:
                _check_fields(value)
        if function.__annotations__:
            _bind(values)
        return typed(*args, **kwargs)

    return wrapper
