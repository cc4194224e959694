"""Bayesian reinforcement learning with prior knowledge.

The public names are listed in `__init__.pyi` and imported on first use, so that the command line
starts without loading JAX.
"""

import sys
from types import ModuleType

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Package(ModuleType):
    """`grl_ppl.model` is the function. Importing the folder of that name must not replace it."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (name == "model" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
