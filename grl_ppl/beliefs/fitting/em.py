"""A Dirichlet mixture for each block, by maximum likelihood on draws from the exact posterior.

Expectation-maximisation (Dempster, Laird and Rubin 1977), with four additions:

- The *anchor*, the prior updated by the counts, stays a component with weight at least 0.05. The
  belief then has the posterior's tails, and enough data overrules the expert as in the model.
- Every other component also counts a few imaginary draws from all over the posterior. Without them
  components collapse onto single draws.
- Components are split in two for as long as that helps on draws held out from the fit.
- An outcome that is too rare for the draws to measure keeps the anchor's E[log θ].
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import eigh

from grl_ppl.arrays import ByParameter, Floats, Ints
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.parallel import in_threads
from grl_ppl.progress import progress

ANCHOR_WEIGHT = 0.05
IMAGINARY_DRAWS = 1.0
LEAST_DRAWS_TO_SPLIT = 100
MOST_SPLITS = 4
"""So a block has at most 32 components."""
MOST_SWEEPS = 300
LEAST_GAIN = 1e-5
"""In the mean log density, for a sweep to be followed by another."""
NEAREST_TO_ONE = 1e-11
"""No component's θ comes much nearer than this, or than the anchor's. Its density would be lost
in rounding."""


@dataclass(frozen=True)
class _Block:
    """One block's mixture. Component 0 is the anchor. `logs` is always draws of log θ, (n, D)."""

    rows: Groups
    alpha: ByParameter[Floats]
    weight: Floats
    limits: tuple[ByParameter[Floats], ByParameter[Floats]]
    """The least and the most E[log θ] of a component."""

    def expect(self, logs: ByParameter[Floats]) -> tuple[Floats, Floats]:
        """The share (K, n) of each draw that each component explains, and log densities (n,)."""
        share = self.alpha @ logs.T
        share += (np.log(self.weight) - dirichlet.log_beta(self.rows, self.alpha).sum(1))[:, None]
        top = share.max(0)
        share -= top
        total = np.exp(share, out=share).sum(0)
        share /= total
        return share, top + np.log(total)

    def maximise(
        self, logs: ByParameter[Floats], share: Floats, centre: ByParameter[Floats], *, afresh: bool
    ) -> Self:
        """Refit all but the anchor to their shares. `centre` is the mean of `logs`."""
        size = share.sum(1) + IMAGINARY_DRAWS
        means = (share[1:] @ logs + IMAGINARY_DRAWS * centre) / size[1:, None]
        means = np.clip(means, *self.limits)
        if afresh:
            free = dirichlet.maximum_likelihood(self.rows, means)
        else:
            free = dirichlet.newton_step(self.rows, self.alpha[1:], means)
        anchor = max(size[0] / size.sum(), ANCHOR_WEIGHT)
        weight = np.append(anchor, (1 - anchor) * size[1:] / size[1:].sum())
        return replace(self, alpha=np.vstack([self.alpha[:1], free]), weight=weight)

    def converge(self, logs: ByParameter[Floats], share: Floats) -> Self:
        """Run EM from an assignment of the draws."""
        centre, previous = logs.mean(0), -np.inf
        block = self.maximise(logs, share, centre, afresh=True)
        for _ in range(MOST_SWEEPS):
            share, density = block.expect(logs)
            if density.mean() - previous < LEAST_GAIN:
                break
            block, previous = block.maximise(logs, share, centre, afresh=False), density.mean()
        return block

    def split(self, logs: ByParameter[Floats]) -> Floats:
        """Shares with each component cut in two, across the direction that it explains worst.

        What the anchor explains beyond its least weight goes to a new component.
        """
        share, _ = self.expect(logs)
        theta, halves = np.exp(logs), [share[0]]
        if (spare := 1 - ANCHOR_WEIGHT / self.weight[0]) * share[0].sum() >= LEAST_DRAWS_TO_SPLIT:
            halves = [(1 - spare) * share[0], spare * share[0]]
        for alpha, part in zip(self.alpha[1:], share[1:], strict=True):
            if part.sum() < LEAST_DRAWS_TO_SPLIT:
                halves.append(part)
                continue
            # In these units the component's own variance is the same in every direction.
            mean, total = self.rows.normalise(alpha), self.rows.spread(self.rows.sum(alpha))
            residual = (theta - mean) * np.sqrt((total + 1) / mean)
            scatter = (residual.T * part) @ residual
            widest = eigh(scatter, subset_by_index=(len(alpha) - 1,) * 2)[1][:, 0]
            above = residual @ widest > 0
            halves += [part * above, part * ~above]
        return np.array(halves)


def _limits(
    anchor: Mixture, logs: ByParameter[Floats]
) -> tuple[ByParameter[Floats], ByParameter[Floats]]:
    rows, alpha = anchor.rows, anchor.concentration[0]
    expected = dirichlet.expected_logs(rows, alpha)
    held = dirichlet.unresolved(rows, alpha, np.exp(logs).mean(0), len(logs))
    most = np.maximum(expected / 3, -NEAREST_TO_ONE)
    return np.where(held, expected, -np.inf), np.where(held, expected, most)


def _fit_block(anchor: Mixture, logs: ByParameter[Floats]) -> _Block:
    """The last quarter of the draws, which is one chain of four, chooses the size."""
    train, held_out = np.split(logs, [3 * len(logs) // 4])
    best = block = _Block(anchor.rows, anchor.concentration, np.ones(1), _limits(anchor, logs))
    _, best_density = best.expect(held_out)
    misses = 0
    for _ in range(MOST_SPLITS + 1):
        block = block.converge(train, block.split(train))
        _, density = block.expect(held_out)
        gain = density - best_density
        if gain.mean() > gain.std() / np.sqrt(len(gain)):
            best, best_density, misses = block, density, 0
        elif (misses := misses + 1) == 2:
            break
    return best if len(best.weight) == 1 else best.converge(logs, best.expect(logs)[0])


def fit_em(anchor: Mixture, logs: ByParameter[Floats]) -> Mixture:
    """Fit each block of `anchor`, a single Dirichlet, to draws of log θ (n, D)."""
    with progress("Fitting the mixture", anchor.blocks.count) as advance:

        def fit(index: int) -> tuple[_Block, Ints]:
            part, parameters = anchor.select(np.array([index]))
            block = _fit_block(part, np.ascontiguousarray(logs[:, parameters]))
            advance(1)
            return block, parameters

        fitted = in_threads(fit, range(anchor.blocks.count))
    most = max(len(block.weight) for block, _ in fitted)
    alpha = np.repeat(anchor.concentration, most, axis=0)
    log_weight = np.full((most, len(fitted)), -np.inf)
    for index, (block, parameters) in enumerate(fitted):
        alpha[: len(block.weight), parameters] = block.alpha
        log_weight[: len(block.weight), index] = np.log(block.weight)
    return replace(anchor, concentration=alpha, log_weight=log_weight)
