"""The three verdicts."""

from typing import Literal

type Verdict = Literal["pass", "fail", "inconclusive"]

FALSE_ALARMS = 0.002
"""The share of right results that one statistical check fails, over all its comparisons."""


def worst(*verdicts: Verdict) -> Verdict:
    """`fail` if any failed, else `inconclusive` if any was, else `pass`."""
    return max(("pass", *verdicts), key=["pass", "inconclusive", "fail"].index)
