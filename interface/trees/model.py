"""A model on a sample of trees, and the fitting of any model tree by tree."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs import dags
from phylocause.graphs.errors import ConvergenceWarning
from phylocause.inference.batch import run_all
from phylocause.inference.settings import settings
from phylocause.model import Model
from phylocause.models.trees.each import on_each_tree, regimes_on, thinning_notes

if TYPE_CHECKING:
    import xarray as xr

    from phylocause.trees.fit import PooledFit

# A quarter of one tree's draws, yet enough for each tree to pass the same checks.
_DRAWS, _CHAINS = 500, 2
_SEEDS = 7


class PooledModel(Model):
    """What `pc.Model` gives for a study of several trees.

    `models` has each tree's own, by its place in `study.trees`. `dag` and `pymc` are the first one's.
    """

    def __init__(self, dag: str | nx.DiGraph, study: Study, *, priors: Any = None, **options: Any) -> None:
        graph = dags.dag(dag)

        def build(own: Study, number: int) -> Model:
            nonlocal priors
            painted = graph.copy()
            for node, regimes in nx.get_node_attributes(graph, "regimes").items():
                painted.nodes[node]["regimes"] = regimes_on(regimes, study, number)
            model = Model(painted, own, priors=priors, **options)
            # Later trees take the priors as they were read, so that each is compiled once.
            priors = priors and {key: model._spec.given_priors.get(key, prior) for key, prior in priors.items()}
            return model

        self._hold(study, on_each_tree(study, build))

    def _hold(self, study: Study, models: Mapping[int, Model]) -> None:
        self._study, self.models, self._spec = study, dict(models), next(iter(models.values()))._spec

    @property
    def study(self) -> Study:
        return self._study

    def fit(self, **sampling: Any) -> "PooledFit":
        """The keywords are those of `Model.fit`, for each tree: by default 2 `chains` of 500 `draws`."""
        return fit_each_tree(self.study, Model.fit, self.models, **sampling)

    def simulate(self, draws: int = 100, *, seed: int | np.random.Generator | None = None) -> "xr.Dataset":
        """Data sets from the prior, shared evenly among the trees. The coordinate `tree` says which made each."""
        return simulate_each(self.study, self.models, draws, seed)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pymc"}

    def __repr__(self) -> str:
        title = f"On each of {len(self.models):,} trees. Default priors scale with the tree, and these are the first's."
        return "\n".join([title, *thinning_notes(self.study), super().__repr__()])


def simulate_each(study: Study, each: Mapping[int, Any], draws: int, seed: Any, **options: Any) -> "xr.Dataset":
    import xarray as xr

    chosen, numbers = settings(draws, 1, 1, seed), list(each)
    counts = np.bincount(np.arange(chosen.draws) * len(numbers) // chosen.draws, minlength=len(numbers))
    made = [
        each[number].simulate(int(count), seed=rng, **options).assign_coords(tree=("draw", [number] * count))
        for number, count, rng in zip(numbers, counts, chosen.generators(_SEEDS, len(numbers)), strict=True)
        if count
    ]
    whole = xr.concat(made, "draw", data_vars="all", join="outer").assign_coords(draw=np.arange(chosen.draws))
    return whole.sel(species=study.species)


def fit_each_tree(
    study: Study,
    fit_one: Callable[..., Any],
    each: Mapping[int, Any],
    *,
    draws: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
    max_thinning: int | None = None,
) -> Any:
    """`fit_one` takes what `each` has for a tree, and the keywords of `Model.fit`."""
    from phylocause.progress import progress_bars
    from phylocause.trees.correlation import pooled

    chosen = settings(
        _DRAWS if draws is None else draws, _CHAINS if chains is None else chains, cores, seed, max_thinning
    )
    work = partial(_fit_whole, fit_one, {name: getattr(chosen, name) for name in ("draws", "chains", "max_thinning")})
    seeds = [int(rng.integers(2**32)) for rng in chosen.generators(_SEEDS, len(each))]
    tasks = list(zip(each.values(), seeds, strict=True))
    with progress_bars(progress, "chain") as show:
        fits = run_all(work, tasks, cores=cores, progress=show, stage="Trees")
    fit = pooled(study, dict(zip(each, fits, strict=True)), chosen)
    fit._progress = None if progress else progress
    fit._warn_if_unconverged()
    return fit


def _fit_whole(fit_one: Callable[..., Any], sampling: Mapping[str, Any], task: tuple[Any, int]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the pooled fit warns for them all
        fit = fit_one(task[0], seed=task[1], progress=False, **sampling)
        fit.summary()  # its Bayes factors and verdicts are worked out here, beside the other trees'
    return fit
