"""Processor time of a first call of the identity check, each in a new process, after imports.

Run: uv run python -m benchmarks.identity
"""

import subprocess
import sys
import time

import numpy as np

from grl_ppl import validate_update
from inference.derivations import DERIVATIONS

SMALL = "Beta-geometric", "Gamma-Poisson", "Dirichlet rows", "running mean", "Normal-Gamma"

if __name__ == "__main__" and len(sys.argv) > 1:
    case = DERIVATIONS[sys.argv[1]]
    data, start = case.simulate(np.random.default_rng(0)), time.process_time()
    result = validate_update(case.model, case.claim(None), data, sampling=False)
    print(f"{sys.argv[1]}: {result.verdict} in {time.process_time() - start:.2f} s")
elif __name__ == "__main__":
    for name in SMALL:
        subprocess.run([sys.executable, "-m", "benchmarks.identity", name], check=True)
