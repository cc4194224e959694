"""Draws from the exact posterior, and the health of the chains that made them."""

import grl_ppl.numpyro_first  # noqa: F401
