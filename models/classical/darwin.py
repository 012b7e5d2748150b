"""Why Pagel's test finds Darwin's scenario significant (Uyeda et al. 2018, case III)."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree
from phylocause.inference.markov.likelihood import TREE, VALUE, run
from phylocause.inference.optimise import maximise
from phylocause.models.markov.states import joint_space
from phylocause.models.markov.structures import total_length
from phylocause.models.variables import Factor

_MOST_ROWS = 100
# Changes in the length of the stem, for the gain that follows the other trait's.
_VERY_FAST = 1e6


def darwin_table(trees: Tree | Iterable[Tree], clade: str | Iterable[str] | None) -> pd.DataFrame:
    """A row for that clade of each tree, or for up to 100 of its clades."""
    given = [trees] if isinstance(trees, Tree) else list(trees) if isinstance(trees, Iterable) else []
    if not given or not all(isinstance(tree, Tree) for tree in given):
        raise InputError("Give a Tree, or a list of them, such as study.tree or pc.simulate.yule(20).")
    tips, rows = clade if clade is None or isinstance(clade, str) else list(clade), []
    for number, layout in enumerate(map(lay_out, given)):
        stems = np.flatnonzero((layout.size > 1) & (layout.branches.share > 0))
        if tips is not None:
            stems = layout.place[[layout.tree.common_ancestor(tips)]]
        if not len(stems) or not layout.branches.share[stems].all():
            raise InputError("Darwin's scenario needs a clade with a stem, and species outside it. Name a smaller one.")
        for node in stems[:: math.ceil(len(stems) / _MOST_ROWS)].tolist():
            stem, total = layout.branches.length[node], total_length(layout)
            sizes = layout.clade(node), int(layout.size[node]), stem * layout.height, total * layout.height
            rows.append((number, *sizes, math.log(total / stem), _log_ratio(layout, node)))
    return pd.DataFrame(rows, columns=["tree", "clade", "n_species", "stem", "total_length", "predicted", "log_ratio"])


def _log_ratio(layout: Layout, node: int) -> float:
    """Both traits start absent and are never lost. Under dependence, either one's gain brings the other at once."""
    has = np.zeros(len(layout.tips), int)
    has[layout.branches.tip[node] :][: layout.size[node]] = 1
    traits = [Factor(name, name, ("0", "1"), np.eye(2, dtype=bool)[has]) for name in "xy"]
    pruning, unit = joint_space(layout, traits, ["0", "0"]).pruning(), 1 / total_length(layout)

    def greatest(second_gain: float | None) -> float:
        def log_likelihood(point: Iterable[float]) -> float:
            [gain] = unit * np.exp(point)  # type: ignore[call-overload]
            pruning.rates[TREE, 0, [1, 2]], pruning.rates[TREE, [1, 2], 3] = gain, second_gain or gain
            return run(pruning, VALUE)

        return log_likelihood(maximise(log_likelihood, [(-4.0, 4.0 + math.log(len(has)))]))

    return greatest(_VERY_FAST / layout.branches.length[node]) - greatest(None)
