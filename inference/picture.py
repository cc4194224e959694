"""The README's picture, which is a plot from the report of `grl check --no-log`.

Run: uv run python -m inference.picture
"""

from pathlib import Path

import grl_ppl as grl
from grl_ppl.arrays import in_float64
from grl_ppl.checks.findings import investigate
from grl_ppl.checks.summary.posterior_plots import plot_belief
from grl_ppl.model.counts import as_counts

if __name__ == "__main__":
    findings = in_float64(investigate)(as_counts(grl.load_problem("two_state"), None), "em", 0)
    plot_belief(findings).savefig(Path(__file__).parents[1] / "docs" / "result.png", dpi=100)
