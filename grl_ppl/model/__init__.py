"""The model: a problem, its worlds, their prior, and a factor for each kind of knowledge."""

import grl_ppl.numpyro_first  # noqa: F401
