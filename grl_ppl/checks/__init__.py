"""Evidence that a posterior and a closed-form belief can be trusted."""

import grl_ppl.beliefs  # noqa: F401
