"""Is a claimed closed form the posterior of a NumPyro model? For any model."""

import grl_ppl.numpyro_first  # noqa: F401
