"""Bayesian causal inference on phylogenies: is an association replicated, or a singular event?

Names are imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "auditing.run": ["audit"],
    "causal.fit": ["Fit"],
    "characters.clusters": ["Clusters", "cluster_taxa"],
    "characters.network": ["plot_cluster_network"],
    "characters.placement": ["Placement", "place_taxon"],
    "characters.testing": ["ClusterTest"],
    "models.characters.agreement": ["cluster_network", "partition_agreement"],
    "checks.record": ["Check", "Checks"],
    "checks.run": ["check"],
    "classify.baselines": ["DiscriminantFit", "discriminant", "lda", "pfda", "qda"],
    "classify.fit": ["ClassifierFit"],
    "classify.model": ["classifier"],
    "classify.validation": ["CrossValidation", "cross_validate"],
    "comparing.compare": ["compare"],
    "comparing.table": ["Comparison"],
    "data.bundled": ["example"],
    "data.dating": ["date_tree", "graft"],
    "data.sections": ["compactness"],
    "data.shapes.alignment": ["procrustes"],
    "data.shapes.reading": ["read_landmarks"],
    "data.characters.distances": ["character_distances"],
    "data.characters.filters": ["entropy_filter"],
    "data.characters.matrix": ["CharacterMatrix"],
    "data.characters.reading": ["read_characters"],
    "data.study": ["Study", "read"],
    "data.trees": ["read_regimes", "read_trees"],
    "graphs.clade": ["Clade"],
    "graphs.dags": ["dag"],
    "graphs.errors": ["ConvergenceWarning", "InputError", "InputWarning"],
    "graphs.tree": ["Tree"],
    "inference.batch": ["parallel"],
    "inference.diagnostics": ["diagnose"],
    "models.classify.estimator": ["BayesianClassifier"],
    "models.classical.brownian": ["ancestral_states", "contrasts"],
    "models.classical.pgls": ["pgls"],
    "models.classical.path_analysis": ["path_analysis"],
    "plots.dags": ["plot_dag"],
    "models.classical.fits": ["aic_weights"],
    "models.classical.hansen": ["hansen_loglik", "hansen_ml"],
    "models.regimes.painting": ["paint_column"],
    "graphs.regimes": ["RegimeMap", "paint_clades"],
    "markov.correlation": ["CorrelationTest", "correlation_test"],
    "markov.fit": ["MarkovFit"],
    "markov.shortcuts": ["darwins_scenario", "mk", "mk_ml"],
    "models.classical.mk": ["pagel_test"],
    "models.distributions.phylo_markov": ["PhyloMarkov"],
    "models.markov.given_rates": ["mk_ancestors", "mk_loglik", "stochastic_maps"],
    "model": ["Model"],
    "regimes.fit": ["RegimeFit"],
    "regimes.shortcuts": ["hansen", "mixture_ou"],
    "models.classical.signal": ["blomberg_k", "pagel_lambda"],
    "models.distributions.branch_events": ["BranchEvents"],
    "models.distributions.phylo_normal": ["PhyloNormal"],
    "shapes.writing": ["write_landmarks"],
    "singular": ["singular_vs_regression"],
    "storage": ["load"],
    "trees.correlation": ["PooledTest"],
    "trees.fit": ["PooledFit"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBMODULES = ("graphs", "shapes", "simulate")
__all__ = sorted([*_MODULES, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
