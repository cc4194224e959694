"""Closed-form mixtures of Dirichlets, and their files."""

# ArviZ registers NumPyro as a lazy module, and importing a submodule of it in that state leaves
# NumPyro broken. Every package that imports such submodules therefore imports this one first.
import numpyro  # noqa: F401
