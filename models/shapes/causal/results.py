"""Effects, evidence, replicates, events and verdicts, from the draws of a graph with shapes."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc

from phylocause.inference.gaussian.vectors import changes_of, contrasts_of
from phylocause.inference.importance import log_sum
from phylocause.inference.parsimony import parsimony
from phylocause.inference.settings import Progress, Settings
from phylocause.models.priors import prior_density
from phylocause.models.shapes.causal.chains import Draws, ShapeChains
from phylocause.models.shapes.causal.kernel import INFORMATION, LEFT, SCALE, SIZE
from phylocause.models.shapes.causal.spec import FIXED_SHRINKAGE, Node, ShapeSpec
from phylocause.models.summaries import describe
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, Verdict

# Beyond this, the draws may never have visited the states that explain the data without the arrow.
MOST_LOG_BF = 5.0
LEVEL = 0.05
_STATES, _MOST_SUSPECTS = 64, 8
# An iteration costs a determinant of all dimensions, so a wide shape must give up sooner if it cannot converge.
_WORK_PER_DRAW = 3_000_000
# In tree heights: a branch of this variance says nothing.
_FREE = 1e6


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str = ""  # "few changes", "event" or "one branch"
    branches: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Findings:
    """Of one analysis, with events or without."""

    effects: pd.DataFrame
    vectors: dict[str, np.ndarray]
    parameters: pd.DataFrame
    draws: dict[str, np.ndarray]
    thinning: int


@dataclass(frozen=True, eq=False)
class Outcome:
    main: Findings
    ordinary: Findings
    probability: np.ndarray  # of an event, by node
    jumps: dict[str, np.ndarray]
    reasons: dict[str, tuple[str, tuple[int, ...]]]
    problems: list[str]


@dataclass(frozen=True, eq=False)
class _State:
    spec: ShapeSpec
    values: dict[str, float]
    events: np.ndarray

    def scalar(self, node: Node, name: str, default: float = 0.0) -> float:
        return self.values[node.scalars[name].key] if name in node.scalars else default

    def steps(self, node: Node, without: Sequence[int] = (), free: int | None = None) -> np.ndarray:
        layout = self.spec.layout
        steps = node.steps(layout, self.scalar(node, "pagel_lambda"), self.scalar(node, "within_ratio"))
        steps[self.events[~np.isin(layout.row[self.events], without)]] += node.jumps * self.values.get("jump_ratio", 0)
        return steps + _FREE * (np.arange(len(steps)) == free)

    def precision(self, node: Node, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix of predictors and response, and what the priors add to its diagonal."""
        contrasts, sigma = contrasts_of(self.spec.layout.branches, steps, node.columns)[0], self.scalar(node, "sigma")
        scales = np.array([self.values[scale.key] for scale in node.scales]) if node.means else node.prior_sds / sigma
        prior = self.scalar(node, "shrinkage", FIXED_SHRINKAGE) * sigma**2
        return contrasts.T @ contrasts, np.concatenate([scales**-2.0, np.full(len(node.response.axes), prior)])

    def coefficients(self, node: Node) -> np.ndarray:
        (gram, prior), m = self.precision(node, self.steps(node)), len(node.predictors)
        return np.linalg.solve(gram[:m, :m] + np.diag(prior[:m]), gram[:m, m:])

    def tail(self, node: Node, j: int, steps: np.ndarray) -> float:
        (gram, prior), m = self.precision(node, steps), len(node.predictors)
        whole, unit = gram + np.diag(prior * (np.arange(len(prior)) != j)), np.eye(len(prior))[j]
        wilks = np.linalg.solve(whole[:m, :m], unit[:m])[j] / np.linalg.solve(whole, unit)[j]
        return float(_tail(self.spec, node, self.scalar(node, "shrinkage", FIXED_SHRINKAGE), wilks))


def _tail(spec: ShapeSpec, node: Node, shrinkage: float | np.ndarray, wilks: float | np.ndarray) -> np.ndarray:
    """The probability beyond the contour through zero, of the effect's multivariate t under a flat prior."""
    return betainc((shrinkage + len(spec.layout.tips) - 2) / 2, node.response.dimension / 2, np.clip(wilks, 0, 1))


def _states(draws: Draws) -> Iterator[_State]:
    for number in np.unique(np.linspace(0, draws.log_likelihood.size - 1, _STATES).astype(int)).tolist():
        first, stop = np.searchsorted(draws.events[:, 0], [number, number + 1])
        values = {key: float(own.flat[number]) for key, own in draws.values.items()}
        yield _State(draws.spec, values, draws.events[first:stop, 1])


def _evidence(draws: Draws, place: int, node: Node, j: int) -> tuple[float, float]:
    """The tail probability at zero, and the Savage-Dickey log Bayes factor with the effect's scale integrated out."""
    information, left, scale = (draws.effects[..., place, what].reshape(-1, 1) for what in (INFORMATION, LEFT, SCALE))
    shrinkage = draws.values[node.scalars["shrinkage"].key].reshape(-1, 1) if node.means else FIXED_SHRINKAGE
    q, weights = node.response.dimension, np.zeros(1)
    if node.means:
        grid = np.linspace(-12, 4, 321) + math.log(node.prior_sds[j])
        scale, weights = np.exp(grid), prior_density(node.scales[j], grid)
        weights -= log_sum(weights)
    rows, whole = np.log1p(scale**2 * information.clip(0)), np.log1p(scale**2 * left.clip(0))
    gains = log_sum(
        weights - q / 2 * rows + (shrinkage + q + len(draws.spec.layout.tips) - 2) / 2 * (rows - whole), axis=1
    )
    return float(_tail(draws.spec, node, shrinkage, left / information).mean()), math.log(len(gains)) - float(
        log_sum(-gains)
    )


def _findings(draws: Draws, diagnostics: pd.DataFrame) -> Findings:
    spec, values, states = draws.spec, draws.in_units(), list(_states(draws))
    parameters = describe(np.column_stack([own.ravel() for own in values.values()]), list(values)).join(diagnostics)
    effects = parameters.iloc[: len(spec.arrows), :4].set_axis(pd.Index(list(spec.arrows), name="edge"))
    means = {node.name: np.mean([state.coefficients(node) for state in states], axis=0) for node in spec.nodes}
    vectors, rows = {}, []
    for place, (name, (node, j)) in enumerate(spec.arrows.items()):
        tail, log_bf = _evidence(draws, place, node, j)
        standardized = draws.effects[..., place, SIZE].mean() / math.sqrt(node.response.dimension)
        rows.append((standardized, tail, min(log_bf, MOST_LOG_BF), log_bf > MOST_LOG_BF))
        if node.means:
            vector = means[node.name][j] @ node.response.axes * node.response.scale / node.predictors[j].scale
            vectors[name] = vector.reshape(node.means.values.shape[1:])
    more = pd.DataFrame(rows, effects.index, ["standardized", "p_zero", "log_bf", "log_bf_is_bound"])
    return Findings(effects.join(more), vectors, parameters.rename_axis("parameter"), values, draws.thinning)


def _replicates(states: list[_State], node: Node, j: int) -> tuple[float, tuple[int, ...]]:
    """A level's least number of changes, or a measurement's effective number of branches."""
    spec, predictor, counts = states[0].spec, node.predictors[j], []
    layout, branches = spec.layout, spec.layout.branches
    if predictor.indicators:
        inside = np.all([factor.allowed[:, level] for factor, level in predictor.indicators], axis=0)
        count, history = parsimony(branches, np.column_stack([~inside, inside]))
        counts.append((float(count), tuple(np.unique(layout.row[history != history[branches.parent]])[:3].tolist())))
    if predictor.continuous:
        cause = next(own for own in spec.nodes if own.name == min(v.name for v in predictor.continuous))
        design, shares = node.columns[:, : len(node.predictors)], []
        others = np.delete(design, j, axis=1)
        for state in states:
            steps = state.steps(cause)
            contrasts = contrasts_of(branches, steps, design)[0]
            adjusted = design[:, j] - others @ np.linalg.lstsq(np.delete(contrasts, j, axis=1), contrasts[:, j])[0]
            gaps, variances = changes_of(branches, steps, adjusted[:, None])
            change = np.bincount(layout.row, steps * (gaps[:, 0] / variances) ** 2, layout.n_nodes)
            shares.append(change / change.sum())
        counts.append((float(np.median(1 / np.square(shares).sum(axis=1))), (int(np.mean(shares, axis=0).argmax()),)))
    return min(counts)


def _jumps(states: list[_State], node: Node) -> np.ndarray:
    """By node, the jump that an event there would have: its length for a vector, and its signed size otherwise."""
    layout, m, total = states[0].spec.layout, len(node.predictors), 0.0
    for state in states:
        residuals = node.response.scores - node.columns[:, :m] @ state.coefficients(node)
        gaps, variances = changes_of(layout.branches, state.steps(node), residuals)
        jump, is_off = state.values["jump_ratio"], ~np.isin(layout.row, layout.row[state.events])
        total = total + gaps * (jump / (variances + jump * is_off))[:, None] / len(states)
    return node.response.scale * (np.linalg.norm(total, axis=1) if node.means else np.ravel(total))


def _most_telling(states: list[_State], node: Node, j: int) -> int:
    """The branch that adds most to the effect along its own direction."""
    layout, m, total = states[0].spec.layout, len(node.predictors), 0.0
    for state in states[::8]:
        steps, coefficients = state.steps(node), state.coefficients(node)
        gram, prior = state.precision(node, steps)
        adjusted = node.columns[:, :m] @ np.linalg.solve(gram[:m, :m] + np.diag(prior[:m]), np.eye(m)[j])
        direction = np.linalg.solve(gram[m:, m:] + np.diag(prior[m:]), coefficients[j])
        response = node.response.scores - np.delete(node.columns[:, :m], j, axis=1) @ np.delete(coefficients, j, axis=0)
        gaps, variances = changes_of(layout.branches, steps, np.column_stack([adjusted, response @ direction]))
        total = total + gaps[:, 0] * gaps[:, 1] / variances
    return int(layout.row[np.argmax(np.where(layout.branches.share > 0, total, -np.inf))])


def _judge(
    states: list[_State], node: Node, j: int, tails: Sequence[float], probability: np.ndarray
) -> tuple[float, Judgement]:
    """`tails` are the probabilities at zero with events allowed, and without."""
    count, changed = _replicates(states, node, j)
    is_found, is_found_ordinarily = (bool(tail < LEVEL) for tail in tails)

    def tail(without: Sequence[int] = (), free: int | None = None) -> float:
        return float(np.mean([state.tail(node, j, state.steps(node, without, free)) for state in states]))

    if count < LEAST_REPLICATES:
        verdict = Verdict.SINGULAR if is_found_ordinarily else Verdict.UNSUPPORTED
        return count, Judgement(verdict, "few changes" * (is_found or is_found_ordinarily), changed)
    if is_found and not node.jumps:
        return count, Judgement(Verdict.UNTESTED)
    if is_found:
        # Many dimensions pin the one jump ratio down, so an unusually large jump can pass for an effect.
        branch = _most_telling(states, node, j)
        if not node.means or tail(free=branch) < 2 * LEVEL:
            return count, Judgement(Verdict.REPLICATED)
        return count, Judgement(Verdict.UNSUPPORTED, "one branch", (branch,))
    suspects = [row for row in np.argsort(-probability).tolist() if probability[row] > LIKELY]
    if is_found_ordinarily and suspects and tail(suspects) < LEVEL:
        return count, Judgement(
            Verdict.SINGULAR, "event", (min(suspects[:_MOST_SUSPECTS], key=lambda row: tail([row])),)
        )
    return count, Judgement(Verdict.UNSUPPORTED)


def fit_shapes(spec: ShapeSpec, settings: Settings, progress: Progress) -> Outcome:
    layout, runs, problems = spec.layout, [], []
    work = len(layout.tips) * sum(node.columns.shape[1] ** 2 for node in spec.nodes)
    cap = settings.max_thinning or int(np.clip(_WORK_PER_DRAW // work, 16, 256))
    settings = dataclasses.replace(settings, max_thinning=cap)
    for purpose, own in enumerate([spec, spec.without_events()] if spec.shared else [spec]):
        chains = ShapeChains(own, settings.generators(purpose, settings.chains), settings.cores)
        draws, diagnostics = chains.converge(
            len(layout.tips), settings, progress, ("Sampling", "Without events")[purpose], 1
        )
        runs.append((draws, _findings(draws, diagnostics.table)))
        problems += [f"without events, {problem}" if purpose else problem for problem in diagnostics.problems]
    (draws, main), ordinary = runs[0], runs[-1][1]
    pairs = np.unique(draws.events[:, 0] * layout.n_nodes + layout.row[draws.events[:, 1]])
    probability = np.bincount(pairs % layout.n_nodes, minlength=layout.n_nodes) / draws.log_likelihood.size
    states = list(_states(draws))
    judged = {
        name: _judge(states, node, j, [own.effects["p_zero"][name] for own in (main, ordinary)], probability)
        for name, (node, j) in spec.arrows.items()
    }
    for table in (main.effects, ordinary.effects):
        table["replicates"] = [count for count, _ in judged.values()]
        table["verdict"] = [str(Verdict.UNCONVERGED if problems else own.verdict) for _, own in judged.values()]
    jumps = {f"jump[{node.name}]": _jumps(states, node) for node in spec.nodes if node.jumps}
    reasons = {name: (own.reason, own.branches) for name, (_, own) in judged.items()}
    return Outcome(main, ordinary, probability, jumps, reasons, problems)
