"""A causal graph on a study, before anything is sampled."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, update_wrapper
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np

from phylocause.causal.assumptions import describe_model
from phylocause.data.study import Study
from phylocause.graphs import dags
from phylocause.graphs.errors import warn
from phylocause.inference.chains import Interrupted
from phylocause.inference.settings import Progress, Settings, settings
from phylocause.markov.assumptions import describe_markov
from phylocause.models.causal.building import specify
from phylocause.models.causal.spec import Spec
from phylocause.models.markov.spec import MarkovSpec, is_markov_graph, specify_markov
from phylocause.models.options import annotate
from phylocause.models.regimes.spec import RegimeSpec, is_regime_graph, specify_regimes
from phylocause.models.shapes.species import has_shape
from phylocause.models.trees.each import is_sample
from phylocause.regimes.assumptions import describe_regimes

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

type AnySpec = Spec | RegimeSpec | MarkovSpec


def _keeping(sample: Callable[..., Any], record: Callable[..., Any]) -> Callable[..., Any]:
    """The same sampler, but Ctrl-C gives a record of the draws so far."""

    def run(spec: AnySpec, chosen: Settings, progress: Progress) -> Any:
        try:
            return sample(spec, chosen, progress)
        except Interrupted as stop:
            return record(*stop.args, chosen)

    return run


class Model:
    """A causal graph of traits on a tree, in which singular events compete with each arrow.

    Each option is one value for all traits or a mapping by trait, and may also be a node attribute of the graph.

    Args:
        dag: Text such as `"log(mass) -> log(range)"` or `"y ~ a * b"`, or a `networkx.DiGraph`.
        study: The tree and the traits. With several trees, the model is fitted to each and pooled.
        process: How residuals evolve: "lambda", "brownian", "iid", "ou", "ou_random_root", "early_burst" or
            "heavy_tailed".
        events: Whether traits may jump at singular events.
        priors: PyMC distributions in the user's units, keyed as `"effect"` or `"effect[x -> y]"`.
        family: "continuous" or "discrete", where the guess is wrong; or "binary" (probit), "logit", "ordinal",
            "categorical", "count" or "binomial".
        reference: A factor's base level.
        se: The column that holds a trait's standard errors, on the raw scale.
        latent: The nodes that were not measured.
        timing: "present" (a cause's tip value acts on the outcome's) or "history" (it acts all along the tree: on a
            continuous outcome's optimum, or from one discrete trait on another's rates); one value, or by arrow.
        rates: Which changes a discrete trait may make, and which share a rate; see `pc.mk`.
        root: A discrete trait's state at the root; see `pc.mk`.
        rate_classes: A discrete trait's number of hidden rate classes.
        histories: "average" (the default) or "parsimony", for a discrete column that sets an optimum.
        trials: A binomial trait's number of trials, or the column that has them.
        offset: A column that is added to the log of a count's mean, such as "log(hours)".
        order: An ordinal trait's states, from least to most.

    Example:
        >>> import phylocause as pc
        >>> fit = pc.Model("log(mass) -> log(home_range)", pc.example("mammals")).fit(seed=1)
        >>> fit.effects()["verdict"].to_dict()
        {'log(mass) -> log(home_range)': 'replicated'}
    """

    def __new__(cls, dag: Any = None, study: Any = None, **options: Any) -> Any:
        if isinstance(dag, nx.DiGraph) and any(nx.get_node_attributes(dag, "classify").values()):
            return super().__new__(import_module("phylocause.classify.model").Classifier)
        if has_shape(dag, study):
            shapes = import_module("phylocause.shapes")
            return super().__new__(shapes.PooledShapeModel if is_sample(study) else shapes.ShapeModel)
        return super().__new__(import_module("phylocause.trees.model").PooledModel if is_sample(study) else cls)

    def __init__(
        self,
        dag: str | nx.DiGraph,
        study: Study,
        *,
        process: str | Mapping[str, str] = "lambda",
        events: bool | Mapping[str, bool] = True,
        priors: Mapping[str, Any] | None = None,
        family: str | Mapping[str, str] | None = None,
        reference: Mapping[str, Any] | None = None,
        se: str | Mapping[str, str] | None = None,
        latent: Any = None,
        timing: Any = None,
        rates: Any = None,
        root: Any = None,
        rate_classes: int | Mapping[str, int] | None = None,
        histories: str | Mapping[str, str] | None = None,
        trials: Mapping[str, str | int] | None = None,
        offset: Mapping[str, str] | None = None,
        order: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        graph = dags.dag(dag)
        options: dict[str, Any] = {
            "process": process,
            "events": events,
            "family": family,
            "reference": reference,
            "se": se,
        }
        options |= {"rates": rates, "root": root, "rate_classes": rate_classes, "histories": histories}
        options |= {"trials": trials, "offset": offset, "order": order}
        annotate(graph, study, latent=latent, timing=timing, **options)
        self._spec: AnySpec
        if is_markov_graph(graph, study):
            self._spec = specify_markov(graph, study, priors)
        elif is_regime_graph(graph, study):
            if process == "lambda":  # the default, which there is OU
                graph.add_nodes_from(
                    [node for node, own in graph.nodes(data="process") if own == process], process="ou"
                )
            self._spec = specify_regimes(graph, study, priors)
        else:
            self._spec = specify(graph, study, priors)
        for note in self._spec.notes:
            warn(note)

    update_wrapper(__new__, __init__, assigned=())  # so that help and completion show the keywords

    @classmethod
    def _of(cls, spec: AnySpec) -> Self:
        model = cls.__new__(cls)
        model._spec = spec
        return model

    @property
    def study(self) -> Study:
        return self._spec.study

    @property
    def dag(self) -> nx.DiGraph:
        """A copy of the graph, with each option that was given as a node attribute."""
        return dags.dag(self._spec.dag)

    @cached_property
    def pymc(self) -> "pm.Model":
        """The same model in PyMC, to sample with `pm.sample` or to extend. Changing it does not affect `fit`."""
        kind = {Spec: "causal", RegimeSpec: "regimes", MarkovSpec: "markov"}[type(self._spec)]
        return import_module(f"phylocause.models.{kind}.pymc_model").build_pymc(self._spec)

    def fit(
        self,
        *,
        draws: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        seed: int | np.random.Generator | None = None,
        progress: bool | None = None,
        max_thinning: int | None = None,
    ) -> Any:
        """Sample until the diagnostics pass or the cap is reached. Gives a `Fit`, `RegimeFit` or `MarkovFit`.

        Ctrl-C gives the draws so far, in a result that is `interrupted` and has no verdict.

        Args:
            draws: Draws kept from each chain; 1,000 by default.
            chains: 4 by default.
            cores: Chains that run at once. It changes no result.
            seed: Chosen at random by default, and kept as `fit.seed`.
            progress: Show progress bars. By default, only for slow fits in a terminal or a notebook.
            max_thinning: The cap on iterations for each kept draw: 256 up to 4,000 tips, falling to 8.
        """
        from phylocause.causal.fit import Fit
        from phylocause.markov.fit import MarkovFit
        from phylocause.models.causal.results.record import fit_spec
        from phylocause.models.markov.results.record import MarkovRecord, fit_markov
        from phylocause.models.regimes.results.record import RegimeRecord, fit_regimes
        from phylocause.progress import progress_bars
        from phylocause.regimes.fit import RegimeFit

        ways: dict[type, tuple[Any, Any, str]] = {
            Spec: (Fit, fit_spec, "run_chain"),
            RegimeSpec: (RegimeFit, _keeping(fit_regimes, RegimeRecord), "run_regime_chain"),
            MarkovSpec: (MarkovFit, _keeping(fit_markov, MarkovRecord), "run_markov_chain"),
        }
        (result, sample, kernel), chosen = ways[type(self._spec)], settings(draws, chains, cores, seed, max_thinning)
        with progress_bars(progress, kernel) as show:
            fit = result(sample(self._spec, chosen, show))
        fit._progress = progress
        fit._warn_if_unconverged()
        return fit

    def simulate(self, draws: int = 100, *, seed: int | np.random.Generator | None = None) -> "xr.Dataset":
        """Data sets from the prior: each trait along `draw` and `species`, beside the parameters that made it.

        Beside other traits, a Markov trait and a cause that acts through history stay as they were measured.
        """
        from phylocause.models.causal.simulation import prior_states, simulate

        chosen = settings(draws, 1, 1, seed)
        [rng] = chosen.generators(0, 1)
        if isinstance(self._spec, MarkovSpec):
            from phylocause.models.markov import simulation

            return simulation.simulate(self._spec, *simulation.prior_draws(self._spec, chosen.draws, rng), rng)
        if isinstance(self._spec, RegimeSpec):
            from phylocause.models.regimes.pymc_model import simulate_prior

            return simulate_prior(self.pymc, chosen.draws, rng)
        return simulate(self._spec, prior_states(self._spec, chosen.draws, rng), rng)

    def __getstate__(self) -> dict[str, Any]:
        """A PyMC model does not pickle, and is built again on demand."""
        return {"_spec": self._spec}

    def __repr__(self) -> str:
        if isinstance(self._spec, MarkovSpec):
            return describe_markov(self._spec)
        return describe_model(self._spec) if isinstance(self._spec, Spec) else describe_regimes(self._spec)
