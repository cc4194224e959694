"""ICU-Sepsis (Choudhary, Gupta and Thomas 2024), from the data files of its own package.

Importing that package needs the unmaintained `gym`, so its files are read where they lie.
"""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from grl_ppl.errors import InputError
from grl_ppl.io.problem import Problem
from grl_ppl.model.factors.opinions import DEFAULT_PRECISION

TERMINAL = 713, 714, 715
"""Death, survival, and the sink that follows both."""
DOUBT = 0.01
"""The share of each opinion that is spread evenly, since an opinion may rule no action out."""


def assets() -> Path:
    """The folder of the data files."""
    package = find_spec("icu_sepsis")
    if package is None or package.origin is None:
        raise InputError("icu_sepsis needs its data. Install the extra: pip install '.[icu]'.")
    return Path(package.origin).parent / "envs" / "assets"


def icu_sepsis() -> Problem:
    """A flat prior on the possible moves of admissible actions, with the clinicians as expert."""
    with np.load(assets() / "dynamics.npz") as data:
        truth, rewards, start, clinicians = (
            data[name] for name in ("tx_mat", "r_mat", "d_0", "expert_policy")
        )
    admissible = np.zeros(clinicians.shape, dtype=bool)
    lines = (assets() / "admissible_actions.txt").read_text(encoding="ascii").splitlines()
    for state, line in enumerate(lines[1:]):
        admissible[state, list(map(int, line.split()))] = True
    problem = Problem.from_arrays(
        (truth > 0) & admissible[..., None], rewards, 1, truth=truth, start=start, terminal=TERMINAL
    )
    shares = clinicians * admissible
    shares = (1 - DOUBT) * shares / np.maximum(shares.sum(1, keepdims=True), 1e-300)
    opinions = DEFAULT_PRECISION * (shares + DOUBT * problem.mean_opinions)
    return replace(problem.with_expert(opinions), name="icu_sepsis")
