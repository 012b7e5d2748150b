"""A causal graph on a study, before anything is sampled."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import numpy as np

from phylocause.causal.assumptions import describe_model
from phylocause.data.study import Study
from phylocause.graphs import dags
from phylocause.graphs.errors import ConvergenceWarning, warn
from phylocause.inference.settings import settings
from phylocause.models.causal.spec import Spec, specify
from phylocause.models.options import annotate
from phylocause.models.regimes.spec import RegimeSpec, is_regime_graph, specify_regimes
from phylocause.regimes.assumptions import describe_regimes

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class Model:
    """A causal graph of traits on a tree, in which singular events compete with each arrow.

    Each option is one value for all traits or a mapping by trait, and may also be a node attribute of the graph.

    Args:
        dag: Text such as `"log(mass) -> log(range)"` or `"y ~ a * b"`, or a `networkx.DiGraph`.
        study: The tree and the traits.
        process: How residuals evolve: "lambda", "brownian", "iid", "ou", "ou_random_root" or "early_burst".
        events: Whether traits may jump at singular events.
        priors: PyMC distributions in the user's units, keyed as `"effect"` or `"effect[x -> y]"`.
        family: "continuous" or "discrete", where the guess is wrong.
        reference: A factor's base level.
        se: The column that holds a trait's standard errors, on the raw scale.
        latent: Unmeasured nodes. A graph that has any is refused.
        timing: "present" (a cause's tip value acts on the outcome's) or "history" (a discrete cause sets the optimum
            of the graph's one outcome all along the tree, as in `pc.mixture_ou`); one value, or by arrow.
    """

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
    ) -> None:
        graph = dags.dag(dag)
        options = {"process": process, "events": events, "family": family, "reference": reference, "se": se}
        annotate(graph, study, latent=latent, timing=timing, **options)
        is_regimes = is_regime_graph(graph)
        if is_regimes and process == "lambda":  # the default, which there is OU
            graph.add_nodes_from([node for node, own in graph.nodes(data="process") if own == process], process="ou")
        self._spec: Spec | RegimeSpec = (specify_regimes if is_regimes else specify)(graph, study, priors)
        for note in self._spec.notes:
            warn(note)

    @classmethod
    def _of(cls, spec: Spec | RegimeSpec) -> Self:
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
        from phylocause.models.causal import pymc_model as causal
        from phylocause.models.regimes import pymc_model as regimes

        return causal.build_pymc(self._spec) if isinstance(self._spec, Spec) else regimes.build_pymc(self._spec)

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
        """Sample until the diagnostics pass or the cap is reached. Gives a `Fit`, or for regimes a `RegimeFit`.

        Args:
            draws: Draws kept from each chain; 1,000 by default.
            chains: 4 by default.
            cores: Chains that run at once. It changes no result.
            seed: Chosen at random by default, and kept as `fit.seed`.
            progress: Show progress bars. By default, only for slow fits in a terminal or a notebook.
            max_thinning: The cap on iterations for each kept draw: 256 up to 4,000 tips, falling to 8.
        """
        from phylocause.causal.fit import Fit
        from phylocause.models.causal.results.record import fit_spec
        from phylocause.models.regimes.results.record import fit_regimes
        from phylocause.progress import progress_bars
        from phylocause.regimes.fit import RegimeFit

        chosen = settings(draws, chains, cores, seed, max_thinning)
        with progress_bars(progress, "run_chain" if isinstance(self._spec, Spec) else "run_regime_chain") as show:
            spec = self._spec
            fit = (
                Fit(fit_spec(spec, chosen, show))
                if isinstance(spec, Spec)
                else RegimeFit(fit_regimes(spec, chosen, show))
            )
        if isinstance(fit, RegimeFit):
            fit._progress = progress
        if not fit.converged:
            warn(fit.alarm, ConvergenceWarning)
        return fit

    def simulate(self, draws: int = 100, *, seed: int | np.random.Generator | None = None) -> "xr.Dataset":
        """Data sets from the prior: each trait along `draw` and `species`, beside the parameters that made it."""
        from phylocause.models.causal.simulation import prior_states, simulate

        chosen = settings(draws, 1, 1, seed)
        [rng] = chosen.generators(0, 1)
        if isinstance(self._spec, RegimeSpec):
            from phylocause.models.regimes.pymc_model import simulate_prior

            return simulate_prior(self.pymc, chosen.draws, rng)
        return simulate(self._spec, prior_states(self._spec, chosen.draws, rng), rng)

    def __getstate__(self) -> dict[str, Any]:
        """A PyMC model does not pickle, and is built again on demand."""
        return {"_spec": self._spec}

    def __repr__(self) -> str:
        return describe_model(self._spec) if isinstance(self._spec, Spec) else describe_regimes(self._spec)
