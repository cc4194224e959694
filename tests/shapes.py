"""The type checker behind `pytest --shapes`, and the import hook that puts it on every function.

It checks array types alone, since many tests pass other arguments of a wrong type on purpose. An
axis must have one size throughout a call, and the size that it has in the problem at hand.

jaxtyping's own hook evaluates a function's annotations as it is defined, before the names in them
need exist. This one waits for the first call.
"""

import ast
import sys
from annotationlib import Format, get_annotations
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import cache, wraps
from importlib.machinery import PathFinder, SourceFileLoader
from inspect import Parameter, signature
from typing import get_args, get_origin
from weakref import WeakValueDictionary

import numpy as np
from beartype.door import die_if_unbearable
from jaxtyping import AbstractArray, Shaped, jaxtyped

_CHECKED = WeakValueDictionary()
_MAY_BE_NONE = {"World.theta", "Memory.policy", "Memory.age"}
"""Their types leave None out, since the code that reads them never meets it."""
_IN_A_WINDOW = ContextVar("in_a_window", default=False)
"""A Gibbs batch cuts a layout down to a few states' rows, while values still cover every state."""


def _names_an_array(hint):
    if isinstance(hint, type) and issubclass(hint, AbstractArray):
        return True
    if hasattr(alias := get_origin(hint) or hint, "__value__"):
        return alias.__module__ == "grl_ppl.arrays" and _names_an_array(alias.__value__)
    return any(_names_an_array(part) for part in get_args(hint))


def _array_hints(owner):
    annotations = get_annotations(owner, format=Format.FORWARDREF)
    return {name: hint for name, hint in annotations.items() if _names_an_array(hint)}


@cache
def _fields(kind):
    """Of our dataclasses and named tuples."""
    if not (
        kind.__module__.startswith("grl_ppl.") and (is_dataclass(kind) or tuple in kind.__mro__)
    ):
        return {}
    return {k: v for base in reversed(kind.__mro__) for k, v in _array_hints(base).items()}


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
            field, value = f"{type(record).__qualname__}.{name}", getattr(record, name)
            if value is not None or field not in _MAY_BE_NONE:
                die_if_unbearable(value, hint, exception_prefix=f"{field}: ")
    if is_dataclass(record):
        _CHECKED[id(record)] = record


def _check_records(values):
    for value in values:
        if _fields(type(value)) and id(value) not in _CHECKED:
            _check_fields(value)


def checked(function):
    """Records are checked when they are passed or returned, as JAX also builds them of dummies."""

    @cache
    def declared():
        return _array_hints(function), signature(function, annotation_format=Format.STRING)

    def check(name, value, hint):
        die_if_unbearable(value, hint, exception_prefix=f"{function.__qualname__}, {name}: ")

    @wraps(function)
    def wrapper(*args, **kwargs):
        if function.__name__ in ("__init__", "__post_init__") and is_dataclass(args[0]):
            return function(*args, **kwargs)
        if _IN_A_WINDOW.get() or function.__name__ == "_move_batch":
            with _IN_A_WINDOW.set(True):
                return function(*args, **kwargs)
        values, (hints, parameters) = [*args, *kwargs.values()], declared()
        _check_records(values)
        if not hints:
            _check_records([result := function(*args, **kwargs)])
            return result
        with jaxtyped("context"):
            _bind(values)
            for name, value in parameters.bind(*args, **kwargs).arguments.items():
                several = parameters.parameters[name].kind == Parameter.VAR_POSITIONAL
                for each in (value if several else [value]) if name in hints else ():
                    check(name, each, hints[name])
            _check_records([result := function(*args, **kwargs)])
            if "return" in hints:
                check("its result", result, hints["return"])
        return result

    return wrapper


class _Loader(SourceFileLoader):
    def get_code(self, name):
        """With `checked` as each function's innermost decorator, and never from cached bytecode."""
        tree = ast.parse(self.get_source(name))
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                node.decorator_list.append(ast.copy_location(ast.Name("_shapes_checked"), node))
        return compile(tree, self.path, "exec")

    def exec_module(self, module):
        module._shapes_checked = checked
        super().exec_module(module)


class _Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target) if name.startswith("grl_ppl.") else None
        if spec:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install():
    """For the modules of the package that are imported from now on."""
    sys.meta_path.insert(0, _Finder)
