"""Discrete traits whose true history is known. The scenarios are those of Maddison & FitzJohn (2015)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.cells import cell_text
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.inference.parsimony import parsimony
from phylocause.models.markov.given_rates import read_rates
from phylocause.models.markov.states import joint_space
from phylocause.models.markov.structures import total_length
from phylocause.models.random_trees import Seed, as_tree
from phylocause.models.variables import Factor

type Tips = str | Iterable[str] | None

_FLIP = 1 - np.eye(2)
_MOST_TRIES = 1000


def markov(
    tree: Tree | int, rates: pd.DataFrame, *, root: Any = "equal", trait: str = "trait", seed: Seed = None
) -> Study:
    """Evolve one discrete trait. `rates` and `root` are as in `pc.mk_loglik`, but a "fitzjohn" root needs data."""
    if isinstance(root, str) and root.strip().lower() == "fitzjohn":
        raise InputError("A 'fitzjohn' root depends on the data, so it cannot make them. Choose another.")
    (states, matrix), (layout, rng) = read_rates(rates), _start(tree, seed)
    labels = tuple(map(cell_text, states))
    drawn = _evolve(layout, labels, matrix * layout.height, root, rng)
    return _study(layout, **{trait: np.array(labels)[drawn]})


def darwin(tree: Tree | int = 100, *, clade: Tips = None, miscoded: int = 0, seed: Seed = None) -> Study:
    """Darwin's scenario: x and y each arose once, on the stem of one clade, and were never lost.

    Args:
        tree: A tree, or the number of tips of a new Yule tree.
        clade: Tips that span the clade. By default it is drawn from those with 20 to 60% of the species.
        miscoded: The number of species, in each trait, that are given the wrong state.
    """
    layout, rng = _start(tree, seed)
    inside = _members(layout, _clade(layout, clade, rng))
    if not 0 <= miscoded <= len(inside):
        raise InputError(f"`miscoded` is a number of species, from 0 to {len(inside)}, not {miscoded}.")
    wrong = [rng.permutation(len(inside)) < miscoded for _ in "xy"]
    return _study(layout, x=inside ^ wrong[0], y=inside ^ wrong[1])


def burst(tree: Tree | int = 100, *, clade: Tips = None, changes: float = 10.0, seed: Seed = None) -> Study:
    """The unreplicated burst: x arose once, and y changes about `changes` times in that clade and nowhere else."""
    layout, rng = _start(tree, seed)
    node = _clade(layout, clade, rng)
    length = layout.branches.length[node : node + 2 * layout.size[node] - 1].sum()
    inside = _members(layout, node)
    rates = np.array([0 * _FLIP, _FLIP * changes / length])
    return _study(layout, x=inside, y=_varying(layout, lambda: _evolve(layout, ("0", "1"), rates, "0", rng, node)))


def correlated(
    tree: Tree | int = 100,
    strength: float = 5.0,
    *,
    changes: float = 20.0,
    speed_up: float = 1.0,
    clade: Tips = None,
    seed: Seed = None,
) -> Study:
    """Two binary traits, of which x changes about `changes` times. Data in which either has not changed are redrawn.

    Args:
        strength: y moves towards x's state this many times faster than x changes, and away as many times slower.
            At 1 the traits are unrelated.
        speed_up: Both traits change this many times faster in one clade, which is chosen as in `darwin`.
    """
    if not (strength > 0 and changes > 0 and speed_up > 0):
        raise InputError("`strength`, `changes` and `speed_up` must each be above zero.")
    layout, rng = _start(tree, seed)
    node = _clade(layout, clade, rng) if speed_up != 1 else 0
    rates = np.kron(_FLIP, np.eye(2))
    rates[[0, 3, 1, 2], [1, 2, 0, 3]] = 1 / strength, 1 / strength, strength, strength
    both = np.multiply.outer([1.0, speed_up], rates * changes / total_length(layout))
    states = ("00", "01", "10", "11")
    x, y = _varying(layout, lambda: np.array(np.divmod(_evolve(layout, states, both, "equal", rng, node), 2)))
    return _study(layout, x=x, y=y)


def origins(
    tree: Tree | int = 100, count: int = 10, *, effect: float = 0.0, jump_sd: float = 0.0, seed: Seed = None
) -> Study:
    """A binary x that arose on `count` separate stems, and a Brownian y whose variance at the tips is about 1.

    Args:
        effect: What x adds to y.
        jump_sd: At each origin y also jumps, by a normal draw of its own with this SD.
    """
    from phylocause.models.random_traits import traits

    layout, rng = _start(tree, seed)
    share = layout.branches.share * (layout.size <= max(0.6 * len(layout.tips) / max(count, 1), 1))
    for _ in range(_MOST_TRIES if count >= 1 else 0):
        x, stems = np.zeros(len(layout.tips), bool), list[int]()
        for node in np.argsort(-share * np.sqrt(layout.size) / rng.exponential(size=len(share))).tolist():
            if len(stems) < count and share[node] and not (x & _members(layout, node)).any():
                x, stems = x | _members(layout, node), [*stems, node]
        if parsimony(layout.branches, np.column_stack([~x, x]))[0] == count:
            jumps = [(list(layout.clade(node)), {"y": jump_sd * rng.standard_normal()}) for node in stems]
            given = pd.DataFrame({"x": x.astype(int)}, layout.tips)
            options: dict[str, Any] = {"sigma": layout.height**-0.5, "jumps": jumps, "given": given, "seed": rng}
            return traits(layout.tree, "x -> y", {"x[1] -> y": effect}, **options)
    raise InputError(f"This tree has no room for {count} separate origins. Ask for fewer, but at least one.")


def _start(tree: Tree | int, seed: Seed) -> tuple[Layout, np.random.Generator]:
    rng = np.random.default_rng(seed)
    return lay_out(as_tree(tree, rng)), rng


def _clade(layout: Layout, clade: Tips, rng: np.random.Generator) -> int:
    if clade is not None:
        node = int(layout.place[layout.tree.common_ancestor(clade)])
        if not node:
            raise InputError("Those tips span the whole tree. Name a clade that has species outside it.")
        return node
    distance = np.where(layout.branches.share > 0, np.abs(layout.size / len(layout.tips) - 0.4), np.inf)
    return int(rng.choice(np.flatnonzero(distance <= max(distance.min(), 0.2))))


def _members(layout: Layout, node: int) -> np.ndarray:
    tips = np.arange(len(layout.tips)) - int(layout.branches.tip[node])
    return (tips >= 0) & (tips < layout.size[node])


def _evolve(
    layout: Layout, states: tuple[str, ...], rates: np.ndarray, root: Any, rng: np.random.Generator, clade: int = 0
) -> np.ndarray:
    """Any second matrix rules the clade, which inherits its state."""
    space = joint_space(layout, [Factor("trait", "", states, np.ones((len(layout.tips), len(states)), bool))], [root])
    return space.draw_states(rates, rng, clade, events=[])[layout.branches.tip_nodes]


def _varying(layout: Layout, draw: Any) -> np.ndarray:
    for _ in range(_MOST_TRIES):
        if np.ptp(values := draw(), axis=-1).all():
            return values
    raise InputError(f"So few changes leave all {len(layout.tips)} species alike. Ask for more.")


def _study(layout: Layout, **columns: np.ndarray) -> Study:
    frame = pd.DataFrame({name: v.astype(int) if v.dtype == bool else v for name, v in columns.items()}, layout.tips)
    return Study(layout.tree, frame.rename_axis("species"), source="a simulation")
