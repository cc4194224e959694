"""Small problems that are hard to sample, and their posteriors by quadrature.

The quadrature uses nothing of the package. Every pair leads to one of two next states, with a
probability that is known or is one of the unknown rows'. Three *core* states lead among themselves
and to the end. Any further states only lead into the core, and are there to carry opinions.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

KINDS = (
    "shared rows",
    "cold",
    "tiny concentrations",
    "symmetric rewards",
    "sure choices",
    "mirrored",
)
CORE, DISCOUNT = 3, 0.9


@dataclass
class Hard:
    """State number `len(known)` is the end."""

    kind: str
    leads: np.ndarray  # (S, 2, 2) the next states
    pays: np.ndarray  # (S, 2, 2)
    known: np.ndarray  # (S, 2) the probability of the first next state
    row: np.ndarray  # (S, 2) which unknown row gives it instead, or -1
    priors: np.ndarray  # (rows, 2)
    seen: np.ndarray  # (rows, 2)
    features: np.ndarray  # (weights, S, 2)
    weights: np.ndarray  # (weights, 2) their prior means and sds
    opinions: dict = field(default_factory=dict)  # state: (action, confidence)
    temperature: float = 1.0
    doubt: float = 0.0
    choices: np.ndarray | None = None
    scale: float = 1.0


def generate(seed: int) -> Hard:
    """One of each kind in turn."""
    rng, kind = np.random.default_rng([18, seed]), KINDS[seed % len(KINDS)]

    def log_uniform(low, high, size=None):
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    size = CORE + (16 if kind in ("shared rows", "mirrored") else 1)
    weights = int(rng.integers(1, 3)) * (kind in ("symmetric rewards", "sure choices"))
    rows = int(rng.integers(0, 2) if weights else rng.integers(1, 4))
    targets = [*range(CORE), size]
    leads = np.array([rng.choice(targets, 2, replace=False) for _ in range(2 * size)])
    truth = rng.uniform(0.05, 0.95, rows)
    totals = np.round(log_uniform(2, 300, rows)) * (rng.random(rows) < 0.8)
    first = rng.binomial(totals.astype(int), truth)
    hard = Hard(
        kind,
        leads.reshape(size, 2, 2),
        rng.normal(size=(size, 2, 2)).round(2),
        rng.uniform(0.1, 0.9, (size, 2)).round(2),
        np.full((size, 2), -1),
        log_uniform(0.5, 5, (rows, 2)),
        np.column_stack([first, totals - first]),
        np.zeros((weights, size, 2)),
        np.column_stack([rng.normal(0, 0.2, weights), log_uniform(0.5, 2, weights)]),
        temperature=log_uniform(0.003, 0.3),
        doubt=rng.choice([0, 0.05]),
    )
    hard.row[np.arange(rows), 0] = np.arange(rows)
    advised = range(size)
    if kind == "shared rows":  # One idea, many times over.
        for array in hard.leads, hard.pays, hard.known:
            array[CORE:] = array[CORE]
        hard.row[CORE:, 0] = rng.integers(rows, size=size - CORE)
        hard.pays[CORE:, 0] = 2, -2
    elif kind == "tiny concentrations":
        rare = log_uniform(1e-6, 1e-2, rows)
        hard.priors = log_uniform(0.5, 20, (rows, 1)) * np.column_stack([1 - rare, rare])
        hard.seen[:, 1] = 0
        hard.pays[np.arange(rows), 0, 1] = -log_uniform(0.01, 30, rows) / rare
    elif kind in ("mirrored", "symmetric rewards"):  # State 0 is worth most at either extreme.
        hard.leads[0], hard.pays[0], hard.known[0] = [size, 1], 0, 0.5
        hard.leads[CORE:], hard.known[CORE:], hard.pays[CORE:] = [[0, size], [1, size]], 0.9, 0
        hard.pays[CORE:, 1], advised = rng.uniform(0.5, 2), range(CORE, size)
        if weights:
            hard.features[0, 0], hard.row[0] = (1, -1), -1
            hard.row[1 : 1 + rows, 0] = np.arange(rows)
        else:
            hard.row[0], hard.pays[0], hard.seen[0] = 0, [[3, -3], [-3, 3]], totals[0] // 20
    for feature in hard.features:
        feature[:CORE] += 0 if feature.any() else rng.normal(size=(CORE, 2)).round(2)

    if kind == "sure choices" or (weights and rng.random() < 0.5):
        hard.scale = log_uniform(0.002, 0.05) if kind == "sure choices" else log_uniform(0.05, 0.5)
        hard.choices = np.zeros((size, 2))
        if kind == "sure choices":
            world = np.append(truth, rng.normal(*hard.weights.T))[None]
            chances = np.exp(_log_policy(_q(hard, world, hard.scale), hard.scale))[0]
            hard.choices[:] = rng.multinomial(int(log_uniform(10, 300)), chances)
        else:
            hard.choices[CORE:] = rng.integers(10, 60), rng.integers(0, 8)
        return hard
    # The expert speaks of a world that has nothing to do with the log.
    other = np.append(rng.choice([0.03, 0.97], rows), rng.normal(*hard.weights.T) * 2)
    best, confidence = _q(hard, other[None])[0].argmax(1), 1 - log_uniform(1e-4, 0.1)
    hard.opinions = {state: (best[state], confidence) for state in advised}
    return hard


def problem_file(hard: Hard) -> tuple[dict, np.ndarray]:
    """Its content, and the counts (S, A, S)."""
    size = len(hard.known)
    content = {"states": size + 1, "actions": 2, "discount": DISCOUNT, "terminal": [size]}
    content |= {key: {s: {} for s in range(size)} for key in ("rewards", "transitions")}
    counts = np.zeros((size + 1, 2, size + 1))
    for s, a in np.ndindex(size, 2):
        leads, row, p = hard.leads[s, a].tolist(), int(hard.row[s, a]), float(hard.known[s, a])
        content["rewards"][s][a] = dict(zip(leads, hard.pays[s, a].tolist(), strict=True))
        if row < 0:
            entry = {"known": dict(zip(leads, (p, 1 - p), strict=True))}
        elif np.sum(hard.row == row) == 1:
            entry = {"prior": dict(zip(leads, hard.priors[row].tolist(), strict=True))}
        else:
            prior = dict(zip("xy", hard.priors[row].tolist(), strict=True))
            content.setdefault("shared", {})[f"r{row}"] = {"prior": prior}
            entry = {"shared": f"r{row}", "to": dict(zip("xy", leads, strict=True))}
        content["transitions"][s][a] = entry
    for row, seen in enumerate(hard.seen):
        s, a = np.argwhere(hard.row == row)[0]
        counts[s, a, hard.leads[s, a]] = seen
    features = {
        f"w{i}": {"mean": mean, "sd": sd, "values": _nested(hard.features[i])}
        for i, (mean, sd) in enumerate(hard.weights.tolist())
    }
    content |= {"unknown_rewards": {"features": features}} if features else {}
    if hard.choices is not None:
        return content | {"choices": {"counts": _nested(hard.choices), "scale": hard.scale}}, counts
    opinions = {s: {"best": int(a), "confidence": c} for s, (a, c) in hard.opinions.items()}
    expert = {"opinions": opinions, "temperature": hard.temperature, "doubt": hard.doubt}
    return content | {"expert": expert}, counts


def _nested(table):
    return {s: dict(enumerate(row)) for s, row in enumerate(table.tolist())}


def _log_policy(q, scale):
    return q / scale - np.logaddexp(q[..., :1] / scale, q[..., 1:] / scale)


def _q(hard: Hard, worlds: np.ndarray, scale: float = 0) -> np.ndarray:
    """(n, S, 2) by policy iteration; of the soft Bellman equation if there is a `scale`."""
    rows, size = len(hard.priors), len(hard.known)
    p = np.where(hard.row < 0, hard.known, worlds[:, hard.row.clip(0)])
    p = np.stack([p, 1 - p], -1)
    reward = (p * hard.pays).sum(-1) + np.tensordot(worlds[:, rows:], hard.features, 1)
    arrives = np.eye(size + 1)[hard.leads][..., :CORE]
    moves = p[:, :CORE, :, :1] * arrives[:CORE, :, 0] + p[:, :CORE, :, 1:] * arrives[:CORE, :, 1]
    q, left = reward[:, :CORE].copy(), np.arange(len(worlds))
    value = np.zeros((len(worlds), CORE))
    for _ in range(100):
        logs = _log_policy(q[left], scale) if scale else 0
        policy = np.exp(logs) if scale else np.eye(2)[q[left].argmax(-1)]
        own, pay = moves[left, :CORE], reward[left, :CORE]
        system = np.eye(CORE) - DISCOUNT * np.einsum("nsa,nsat->nst", policy, own)
        new = np.linalg.solve(system, (policy * (pay - scale * logs)).sum(-1)[..., None])[..., 0]
        moved = np.abs(new - value[left]).max(1) > 1e-9 * (1 + np.abs(new).max(1))
        value[left], q[left] = new, pay + DISCOUNT * np.einsum("nsat,nt->nsa", own, new)
        if not len(left := left[moved]):
            break
    ahead = p * np.tensordot(value, arrives, (1, 3))
    return reward + DISCOUNT * (ahead[..., 0] + ahead[..., 1])


def _cells(hard: Hard, axis: int, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's centre, and its log probability without the expert."""
    if axis >= len(hard.priors):
        centre, (mean, sd) = (edges[1:] + edges[:-1]) / 2, hard.weights[axis - len(hard.priors)]
        return mean + sd * centre, stats.norm.logpdf(centre) + np.log(np.diff(edges))
    (a, b), p = hard.priors[axis] + hard.seen[axis], special.expit(edges)

    def mass(a, b):
        below, above = special.betainc(a, b, p), special.betainc(b, a, special.expit(-edges))
        below[0], below[-1], above[0], above[-1] = 0, 1, 1, 0
        return np.where(below[1:] < 0.5, np.diff(below), -np.diff(above)).clip(1e-320)

    rest = b / (a + b) * mass(a, b + 1) / mass(a, b)
    return (1 - rest).clip(np.append(0, p[1:-1]), np.append(p[1:-1], 1)), np.log(mass(a, b))


def quadrature(hard: Hard, fineness: float = 1) -> dict[str, np.ndarray]:
    """The unknowns' `mean` and `sd`, and `p_best` (S, 2). A second grid follows the mass."""
    rows, count = len(hard.priors), len(hard.priors) + len(hard.weights)
    cells = int(fineness * (3000, 120, 26)[count - 1])
    bulk = special.logit(np.linspace(0, 1, cells + 2)[1:-1])
    grids = [np.union1d(bulk, np.linspace(-25, 25, cells // 2))] * rows
    if hard.kind == "tiny concentrations":
        grids = [np.linspace(-4, 20, 3 * cells // 2)] * rows
    grids += [np.sinh(np.linspace(-4.5, 4.5, 2 * cells))] * (count - rows)
    for _ in range(2):
        points, logs = zip(*(_cells(hard, i, edges) for i, edges in enumerate(grids)), strict=True)
        worlds = np.stack(np.meshgrid(*points, indexing="ij"), -1).reshape(-1, count)
        parts = [
            _weighed(hard, part) for part in np.split(worlds, range(0, len(worlds), 20_000))[1:]
        ]
        tilt, best = map(np.concatenate, zip(*parts, strict=True))
        prior = sum(np.meshgrid(*logs, indexing="ij"))
        weights = special.softmax(prior + tilt.reshape(prior.shape))
        for i, edges in enumerate(grids):
            below = np.append(
                0, np.moveaxis(weights, i, 0).reshape(len(edges) - 1, -1).sum(1).cumsum()
            )
            grids[i] = np.union1d(edges, np.interp(np.linspace(0.001, 0.999, cells), below, edges))
    mean = weights.ravel() @ worlds
    sd = np.sqrt(weights.ravel() @ (worlds - mean) ** 2)
    first = weights.ravel() @ best
    return {"mean": mean, "sd": sd, "p_best": np.column_stack([first, 1 - first])}


def _weighed(hard: Hard, worlds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expert's log likelihood in each world, and whether the first action is best."""
    q = _q(hard, worlds)
    if hard.choices is not None:
        tilt = (hard.choices * _log_policy(_q(hard, worlds, hard.scale), hard.scale)).sum((1, 2))
    else:
        choice = np.exp(_log_policy(q, hard.temperature))
        terms = (
            c * choice[:, s, a] + (1 - c) * choice[:, s, 1 - a]
            for s, (a, c) in hard.opinions.items()
        )
        tilt = sum(np.log(2 * term) for term in terms)
        tilt = (
            np.logaddexp(np.log(1 - hard.doubt) + tilt, np.log(hard.doubt)) if hard.doubt else tilt
        )
    return tilt, (np.sign(q[..., 0] - q[..., 1]).astype(np.float32) + 1) / 2
