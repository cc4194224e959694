"""The NumPyro model, and the couplings between θ and the expert's policy."""

import grl_ppl.beliefs  # noqa: F401
