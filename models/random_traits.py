"""Traits evolved under a causal graph whose true values are known."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.dags import causal_order, dag, terms_of
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.regimes import RegimeMap
from phylocause.graphs.tree import Tree
from phylocause.inference.gaussian.passes import draw_states, new_traits
from phylocause.models.design import expand
from phylocause.models.processes import TAIL_DEGREES, find_process, set_process
from phylocause.models.random_trees import as_tree, star, yule
from phylocause.models.regimes.painting import ByRegime, align, by_regime, new_segments, regime_rates, set_painted
from phylocause.models.variables import read_variable

type Seed = int | np.random.Generator | None
type Jump = tuple[str | Iterable[str], Mapping[str, float]]


def traits(
    tree: Tree | int,
    graph: str | nx.DiGraph,
    effects: Mapping[str, float] | None = None,
    *,
    process: str | Mapping[str, str] = "brownian",
    sigma: float | Mapping[str, float] = 1.0,
    pagel_lambda: float | Mapping[str, float] | None = None,
    alpha: float | Mapping[str, float] | None = None,
    decay: float | Mapping[str, float] | None = None,
    jumps: Sequence[Jump] = (),
    event_rate: float = 0.0,
    jump_ratio: float = 10.0,
    given: pd.DataFrame | None = None,
    seed: Seed = None,
) -> Study:
    """Evolve every trait of a graph on a tree.

    Args:
        tree: A tree, or the number of tips of a new Yule tree.
        effects: Slopes, keyed as in `fit.effects()`. An arrow that is left out has none.
        process: With `sigma` and the shapes, as in `PhyloNormal`: one value, or a value for each trait.
        jumps: Events that you place, each as (tips that span a clade, {trait: size of its jump}).
        event_rate: The expected number of further events, placed at random and shared by all traits.
        jump_ratio: The variance of their jumps, over `sigma**2 * tree.height`.
        given: Columns that are taken as they are, such as factors, indexed by tip.
    """
    rng = np.random.default_rng(seed)
    tree = as_tree(tree, rng)
    layout, graph = lay_out(tree), dag(graph)
    unused = {"".join(key.split()): value for key, value in (effects or {}).items()}
    frame = pd.DataFrame(index=pd.Index(layout.tips, name="species")) if given is None else given.loc[list(layout.tips)]
    lineage = new_traits(layout.branches)
    lineage.events[:], lineage.noise[:] = (
        rng.exponential(size=layout.n_nodes) < event_rate * layout.branches.share,
        np.inf,
    )
    if strangers := {name for _, sizes in jumps for name in sizes} - (set(graph) - set(frame)):
        raise InputError(f"`jumps` names {listing(sorted(strangers))}, which the graph does not evolve.")

    for name in [name for name in causal_order(graph) if name not in frame]:
        chosen = find_process(_own(process, name, "brownian"), may_be_heavy=True)
        shape = chosen.pick_shape(
            pagel_lambda=_own(pagel_lambda, name), alpha=_own(alpha, name), decay=_own(decay, name)
        )
        shape, scale = (
            shape / chosen.shape_unit(layout.height),
            _own(sigma, name, 1.0) / chosen.sigma_unit(layout.height),
        )
        if not (scale > 0 and shape >= 0 and (shape <= 1 or chosen.shape != "pagel_lambda")):
            raise InputError(f"For '{name}', sigma must be positive, lambda within 0 to 1, and a rate not negative.")
        set_process(layout.branches, lineage, 0, chosen.code, scale, shape, float(jump_ratio))
        if chosen.has_heavy_tails:
            lineage.variance[0] *= TAIL_DEGREES / rng.chisquare(TAIL_DEGREES, layout.n_nodes)
        value = draw_states(layout.branches, lineage, 0, rng.standard_normal((2, layout.n_nodes)))[
            0, layout.branches.tip_nodes
        ]
        for clade, sizes in jumps:
            value += sizes.get(name, 0.0) * _reach(layout, clade, shape if lineage.paired[0] else np.inf)
        if graph.in_degree(name):
            causes = {cause: read_variable(Study(tree, frame), layout, cause) for cause in graph.predecessors(name)}
            for predictor in expand(name, terms_of(graph, name), causes):
                column = predictor.centre + predictor.scale * predictor.column({k: v.value for k, v in causes.items()})
                value += unused.pop("".join(f"{predictor.name}->{name}".split()), 0.0) * column
        frame = pd.concat([frame, pd.Series(value, frame.index, name=name)], axis=1)
    if unused:
        raise InputError(f"`effects` names {listing(unused)}, which the graph lacks. Key a slope as 'x -> y'.")
    return Study(tree, frame, source="a simulation")


def _own(setting: Any, name: str, default: Any = None) -> Any:
    return setting.get(name, default) if isinstance(setting, Mapping) else setting


def _reach(layout: Layout, clade: str | Iterable[str], alpha: float) -> np.ndarray:
    """How much of a jump at the start of a clade's stem each tip shows."""
    branches, node = layout.branches, int(layout.place[layout.tree.common_ancestor(clade)])
    reach, inside = np.zeros(len(layout.tips)), slice(branches.tip[node], branches.tip[node] + layout.size[node])
    elapsed = branches.depth[branches.tip_nodes[inside]] - branches.depth[node] + branches.length[node]
    reach[inside] = 1.0 if np.isinf(alpha) else -np.expm1(-alpha * elapsed)
    return reach


def under_regimes(
    regimes: RegimeMap, *, alpha: ByRegime, sigma2: ByRegime, optimum: ByRegime, trait: str = "trait", seed: Seed = None
) -> Study:
    """Evolve one trait under Hansen's model, from a root at its optimum. Each parameter is one value, or by regime.

    An alpha of zero gives Brownian motion. The study also has the column `regime`, with each tip's.
    """
    tree = Tree(regimes.tree.parent, regimes.tree.length, regimes.tree.labels, rooted=True)
    frame, layout = pd.DataFrame({"regime": regimes.tip_regimes}), lay_out(tree)
    branches, segments = layout.branches, new_segments(layout, [align("regimes", regimes, Study(tree, frame), layout)])
    lineage, histories = new_traits(branches), np.zeros((len(regimes.regimes), layout.n_nodes))
    set_painted(branches, lineage, segments, regime_rates(regimes, alpha, sigma2) * layout.height, False, histories, 0)
    lineage.noise[:] = np.inf
    x = draw_states(branches, lineage, 0, np.random.default_rng(seed).standard_normal((2, layout.n_nodes)))[0]
    values = (by_regime(regimes, "optimum", optimum) @ histories + x)[branches.tip_nodes]
    return Study(tree, frame.assign(**{trait: pd.Series(values, layout.tips)}), source="a simulation")


def two_clades(clade_size: int = 20, *, shape: str = "star", stem: float = 0.5, seed: Seed = None) -> Tree:
    """Two clades, of tips a1, a2 ... and b1, b2 ..., on stems of length `stem` in a tree of height 1."""
    if shape not in ("star", "yule") or not 0 < stem < 1:
        raise InputError("`shape` must be 'star' or 'yule', and `stem` must lie between 0 and 1.")
    rng, halves = np.random.default_rng(seed), []
    for letter in "ab":
        clade = star(clade_size, height=1 - stem) if shape == "star" else yule(clade_size, height=1 - stem, seed=rng)
        clade = clade.rename({tip: f"{letter}{number}" for number, tip in enumerate(clade.tips, 1)})
        halves.append(f"{clade.to_newick().strip().removeprefix('[&R]').rstrip(';')}:{stem!r}")
    return Tree.from_newick(f"({','.join(halves)});")


def worst_case(
    jump_variance: float = 100.0, *, clade_size: int = 20, shape: str = "star", slope: float = 0.0, seed: Seed = None
) -> Study:
    """Felsenstein's worst case (Uyeda et al. 2018, case I).

    Two Brownian traits of rate 1, x and y, on `two_clades`. On the stem of clade b each jumps by its own normal draw
    of variance `jump_variance`. They are unrelated unless `slope` is given.
    """
    if not jump_variance >= 0:
        raise InputError(f"`jump_variance` cannot be {jump_variance}. Give a number of at least zero.")
    rng = np.random.default_rng(seed)
    tree = two_clades(clade_size, shape=shape, seed=rng)
    jump = dict(zip("xy", rng.normal(0, np.sqrt(jump_variance), 2), strict=True))
    return traits(tree, "x -> y", {"x -> y": slope}, jumps=[(tree.tips[clade_size:], jump)], seed=rng)
