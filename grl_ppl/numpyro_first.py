"""Import this before any submodule of NumPyro."""

import sys

# ArviZ registers NumPyro as a lazy module, and importing a submodule of it in that state leaves
# NumPyro broken.
import numpyro  # noqa: F401

# If the user's own imports did so, a subpackage was loaded twice and no longer knows its modules.
for _name in [name for name in sys.modules if name.startswith("numpyro.")]:
    _parent, _, _child = _name.rpartition(".")
    vars(sys.modules[_parent]).setdefault(_child, sys.modules[_name])
