"""A classifier on a study, before anything is sampled."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs import dags
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.inference.settings import settings
from phylocause.model import Model
from phylocause.models.classify.reading import NO_TREE, table_study
from phylocause.models.classify.sampler.features import feature_scalars
from phylocause.models.classify.sampler.labels import label_scalars
from phylocause.models.classify.spec import as_names, class_weights, classifier_graph, roles, specify_classifier
from phylocause.models.options import annotate
from phylocause.models.variables import require_study
from phylocause.wording import aligned, joined, outline

if TYPE_CHECKING:
    import pymc as pm

    from phylocause.classify.fit import ClassifierFit

# For each of several trees, as for other models.
_DRAWS, _CHAINS = 500, 2


def classifier(
    study: Study | pd.DataFrame,
    label: str,
    features: str | Sequence[str],
    *,
    covariates: str | Sequence[str] | None = None,
    se: str | Mapping[str, str] | None = None,
    covariance: str = "shared",
    class_prior: str | Mapping[Any, float] = "frequencies",
    tree: bool = True,
    temper: bool = True,
    priors: Mapping[str, Any] | None = None,
) -> "Classifier":
    """A `Model` that learns classes from the labelled species, and classifies each species whose label is empty.

    Args:
        study: With several trees, each has the same weight. A DataFrame, indexed by species or specimen, has no tree.
        label: The column of classes.
        features: Continuous columns, or transforms such as `"log(mass)"`. Cells may be missing, and several rows for
            a species are repeated measurements.
        covariates: Columns that act on the features, yet are not themselves evidence of a class, such as size.
        se: By feature, the column of its standard errors on the raw scale.
        covariance: "shared", or "by_class" for a covariance (and slopes) of each class's own.
        class_prior: "frequencies", "equal", or a weight by class.
        tree: False ignores the tree.
        temper: Whether to correct overconfidence, as measured on held-out species.
        priors: PyMC distributions for `pagel_lambda`, `rate`, `epsilon`, `separation`, `shrinkage`, `typical_variance`.

    Example:
        >>> import phylocause as pc
        >>> study = pc.simulate.classes(40, separation=3, unlabelled=2, seed=1)
        >>> fit = pc.classifier(study, "label", ["x1", "x2"]).fit(seed=1)
        >>> fit.calls()["call"].to_dict()
        {'t9': 'class_2', 't15': 'class_1'}
        >>> study.traits.loc[fit.calls().index, "truth"].tolist()
        ['class_2', 'class_1']
    """
    prior = class_weights(class_prior) if hasattr(class_prior, "items") else class_prior
    attributes = {"covariance": covariance, "class_prior": prior, "temper": bool(temper)}
    graph = classifier_graph(label, as_names(features), as_names(covariates), **attributes)
    return Classifier(graph, study, se=se, priors=priors, process=None if tree else "iid")


def as_study(study: Any, label: str) -> Study:
    study = table_study(study, label) if isinstance(study, pd.DataFrame) else study
    require_study(study)
    return study


class Classifier(Model):
    """What `pc.Model` gives for a graph whose label has the attribute `classify`."""

    _spec: Any

    def __init__(
        self,
        dag: nx.DiGraph,
        study: Study | pd.DataFrame,
        *,
        process: str | None = None,
        se: str | Mapping[str, str] | None = None,
        priors: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> None:
        if given := [name for name, value in others.items() if value is not None and value is not False]:
            raise InputError(f"A classifier does not take {listing(given)}. See pc.classifier for its options.")
        graph = dags.dag(dag)
        study = as_study(study, next(node for node, is_label in graph.nodes(data="classify") if is_label))
        features = roles(graph, study)[1]
        process = "iid" if study.source.startswith(NO_TREE) else process
        se = dict.fromkeys(features, se) if isinstance(se, str) and len(features) == 1 else se
        annotate(graph, study, se=se, process=process and dict.fromkeys(features, process))
        self._spec = specify_classifier(graph, study, priors)
        for note in self._spec.notes:
            warn(note)

    @cached_property
    def pymc(self) -> "pm.Model":
        """The same model in PyMC, for the labelled species on the first tree."""
        from phylocause.models.classify.pymc_model import build_pymc

        return build_pymc(self._spec)

    def fit(
        self,
        *,
        draws: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        seed: int | np.random.Generator | None = None,
        progress: bool | None = None,
        max_thinning: int | None = None,
    ) -> "ClassifierFit":
        """The keywords are those of `Model.fit`. Each of several trees has by default 2 `chains` of 500 `draws`."""
        from phylocause.classify.fit import ClassifierFit, ClassifierRecord
        from phylocause.models.classify.posterior import train
        from phylocause.progress import progress_bars

        if len(self._spec.sample.trees) > 1:
            draws, chains = _DRAWS if draws is None else draws, _CHAINS if chains is None else chains
        with progress_bars(progress, "") as show:
            trained = train(
                self._spec.sample, self._spec.options, settings(draws, chains, cores, seed, max_thinning), show
            )
        fit = ClassifierFit(ClassifierRecord(self._spec, trained))
        fit._warn_if_unconverged()
        return fit

    def simulate(self, draws: int = 100, *, seed: Any = None) -> Any:
        raise InputError("A classifier's intercepts are flat, so its prior makes no data. Use pc.simulate.classes.")

    def __repr__(self) -> str:
        sample, options = self._spec.sample, self._spec.options
        scalars = feature_scalars(options, bool(sample.trees))
        if sample.trees:
            total = sample.trees[0].prune(sample.names[sample.labelled]).total_length
            scalars += label_scalars(options, len(sample.labelled), total)
        causes = joined([self._spec.label, *sample.covariates])
        sizes = joined(f"{name} ({count})" for name, count in zip(sample.classes, sample.counts, strict=True))
        where = {0: "no tree", 1: "one tree"}.get(len(sample.trees), f"{len(sample.trees)} trees")
        prior = "frequencies" if options.class_prior is None else ", ".join(f"{own:.3g}" for own in options.class_prior)
        sections = {
            "Graph": [f"{causes} -> {joined(sample.features)}"],
            "Classes": [sizes, f"covariance: {'by class' if options.by_class else 'shared'}", f"class prior: {prior}"],
            "Priors (variances are of the standardised features)": aligned({own.name: str(own) for own in scalars}),
            "Dropped or assumed": [*self.study.notes, *self._spec.notes],
        }
        return outline(f"A classifier of {len(sample.unlabelled):,} unlabelled species, on {where}", sections)
