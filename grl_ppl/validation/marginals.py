"""The identity for claims about marginals: each is compared with the exact one, point by point."""

from dataclasses import replace
from functools import partial

import numpy as np

from grl_ppl.arrays import Array
from grl_ppl.validation.claims import Claim
from grl_ppl.validation.corrections import Diagnosis, correct, correct_worst
from grl_ppl.validation.exact import Exact
from grl_ppl.validation.identity import Identity, judge, most_serious
from grl_ppl.validation.points import inside, neighbours
from grl_ppl.validation.program import Densities
from grl_ppl.validation.rounding import POINTS, Sides
from grl_ppl.validation.subject import joined
from grl_ppl.validation.variates import Rng, Shape


def _check_site(
    claim: Claim, exact: Exact, rng: Rng, *, explain: bool = True
) -> tuple[Identity, Diagnosis]:
    ((site, law),), model = claim.laws.items(), claim.model
    posterior = exact.draw(POINTS, rng)
    groups = [claim.draw(POINTS, rng), {site: posterior[site]}]
    if near := neighbours(model, posterior, site, rng):
        groups.append({site: near[1]})
    points = inside(model, joined(*groups))
    values, units = points[site], list(np.ndindex(law.batch_shape))
    truth = np.stack([exact.log_marginal(site, unit, values[:, *unit]) for unit in units], 1)

    nearby = model.densities(posterior)
    rounding = exact.rounding(claim, {site: posterior[site]}, nearby)
    sensitivity = np.full(len(values), nearby.sensitivity.max())
    sides = Sides.of(claim, points, Densities(truth, sensitivity, *nearby[2:]))
    constant = None if claim.has_own_sampler else 0.0
    found = judge(sides, rounding, {}, constant=constant, truth=f"the exact marginal of {site}")
    found = replace(found, log_evidence=np.nan)
    if found.verdict != "fail" or not explain:
        return found, Diagnosis()

    tolerance = float(rounding.allowed(sides)[POINTS : 2 * POINTS].max())
    with np.errstate(invalid="ignore"):
        gaps = (truth - law.log_density(values).reshape(truth.shape))[POINTS : 2 * POINTS]
    errors = np.nan_to_num(np.abs(gaps).max(0), posinf=1e100) / tolerance

    def correct_unit(unit: Shape) -> Diagnosis:
        def draw(n: int) -> Array:
            return exact.draw(n, rng)[site][:, *unit]

        return correct(
            site, unit, law, partial(exact.log_marginal, site, unit), draw, tolerance, {}
        )

    return found, correct_worst(site, errors.reshape(law.batch_shape), correct_unit)


@np.errstate(all="ignore")
def check_marginals(
    claim: Claim, exact: Exact, rng: Rng, *, explain: bool = True
) -> tuple[Identity, Diagnosis]:
    """Each unit of each law is claimed to be a marginal of the posterior."""
    sites = [replace(claim, laws={site: law}) for site, law in claim.laws.items()]
    outcomes, diagnoses = zip(
        *(_check_site(each, exact, rng, explain=explain) for each in sites), strict=True
    )
    found = most_serious(outcomes)
    if found.verdict == "pass" and len(sites) > 1:
        found = replace(found, message="Each claimed marginal is the exact one, to rounding.")
    return found, sum(diagnoses, Diagnosis())
