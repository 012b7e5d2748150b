"""A classifier as a causal graph: a label marked `classify`, its children the features, and their other causes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.models.classify.reading import read_sample
from phylocause.models.classify.sample import Sample
from phylocause.models.variables import find_level, find_source

MOST_FEATURES, MOST_FEATURES_ON_TREE, MOST_CLASSES_ON_TREE = 1000, 60, 20
DIMENSIONS = {
    "class_mean": ("class", "feature"),
    "covariance": ("group", "feature", "other_feature"),
    "slope": ("group", "covariate", "feature"),
    "frequency": ("class",),
}


@dataclass(frozen=True, eq=False)
class Options:
    by_class: bool = False  # whether each class has a covariance of its own
    class_prior: np.ndarray | None = None  # learnt if None
    temper: bool = True
    priors: Mapping[str, Any] = field(default_factory=dict)  # a `Prior` by name, where the user gave one
    # Where the features are already on one scale: how many more there are, in which every species is zero.
    unseen: int | None = None


@dataclass(frozen=True, eq=False)
class ClassifierSpec:
    dag: nx.DiGraph
    study: Study
    label: str
    sample: Sample
    options: Options
    notes: tuple[str, ...]

    @property
    def given_priors(self) -> Mapping[str, Any]:
        return self.options.priors

    @property
    def coordinates(self) -> dict[str, list[str]]:
        sample = self.sample
        names = {"class": sample.classes, "feature": sample.features, "other_feature": sample.features}
        names |= {"group": sample.classes if self.options.by_class else ("shared",), "covariate": sample.covariates}
        return {name: list(own) for name, own in names.items() if own}

    @property
    def se(self) -> dict[str, str]:
        return nx.get_node_attributes(self.dag, "se")


def as_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(map(str, names))


def classifier_graph(label: str, features: Sequence[str], covariates: Sequence[str], **attributes: Any) -> nx.DiGraph:
    if not isinstance(label, str):
        raise InputError(f"The label is the name of one column, not {type(label).__name__}. The features follow it.")
    if not features:
        raise InputError("Name at least one feature, such as features=['compactness'].")
    graph = nx.DiGraph()
    graph.add_node(label, classify=True, family="discrete", **attributes)
    graph.add_nodes_from(features, family="continuous")
    graph.add_nodes_from(covariates)
    if len(graph) < 1 + len(features) + len(covariates):
        raise InputError("A column is named twice among the label, the features and the covariates. Name each once.")
    graph.add_edges_from((cause, feature) for cause in (label, *covariates) for feature in features)
    return graph


def roles(graph: nx.DiGraph, study: Study) -> tuple[str, list[str], list[str]]:
    """The label, the features and the covariates."""
    label, *others = [node for node, is_label in graph.nodes(data="classify") if is_label]
    features = [node for node in graph if graph.has_edge(label, node)]
    covariates = [node for node in graph if node != label and node not in features]
    wanted = {(cause, feature) for cause in (label, *covariates) for feature in features}
    if others or not features or set(graph.edges) != wanted:
        raise InputError(
            "A classifier's graph has one label, with an arrow from it and from each covariate to every feature, and "
            "no other arrow. Build it with pc.classifier."
        )
    first_with: dict[tuple[str, str | None], str] = {}
    for node in graph:
        if (first := first_with.setdefault(find_source(study, node), node)) != node:
            raise InputError(f"'{first}' and '{node}' are the same column. Name it once.")
    return label, features, covariates


def class_weights(given: Any) -> dict[str, float]:
    try:
        return {str(name): float(weight) for name, weight in given.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"`class_prior` is 'frequencies', 'equal' or a weight by class, not {given!r}.") from None


def read_class_prior(given: Any, classes: Sequence[str]) -> np.ndarray | None:
    """None stands for the classes' own frequencies."""
    if given is None or (isinstance(given, str) and given in ("frequencies", "equal")):
        return np.full(len(classes), 1 / len(classes)) if given == "equal" else None
    weights = np.zeros(len(classes))
    for name, weight in class_weights(given).items():
        # A column of numbered classes with gaps holds 1.0 for the class 1.
        name = name if name in classes else name.removesuffix(".0")
        weights[find_level("the label", tuple(classes), name)] = weight
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError(f"`class_prior` needs a weight above zero for each of {listing(classes, 12)}.")
    return weights / weights.sum()


def read_covariance(covariance: Any) -> bool:
    if covariance not in ("shared", "by_class"):
        raise InputError(f"`covariance` is 'shared' or 'by_class', not {covariance!r}.")
    return covariance == "by_class"


def specify_classifier(graph: nx.DiGraph, study: Study, priors: Mapping[str, Any] | None = None) -> ClassifierSpec:
    from phylocause.models.classify.sampler.scalars import read_priors

    label, features, covariates = roles(graph, study)
    own, se = graph.nodes[label], nx.get_node_attributes(graph, "se")
    processes = {graph.nodes[name].get("process", "lambda") for name in features}
    if processes not in ({"lambda"}, {"iid"}):
        raise InputError("A classifier's features share one process: 'lambda', or 'iid' to do without the tree.")
    if stray := se.keys() - set(features):
        raise InputError(f"Only features take a standard error, and {listing(sorted(stray))} is not one.")
    sample, notes = read_sample(study, label, features, covariates, se, has_tree=processes == {"lambda"})
    options = Options(
        read_covariance(own.get("covariance", "shared")),
        read_class_prior(own.get("class_prior"), sample.classes),
        bool(own.get("temper", True)),
        read_priors(priors or {}, bool(sample.trees)),
    )
    return ClassifierSpec(graph, study, label, sample, options, (*notes, *check_sample(sample, options.by_class)))


def check_sample(sample: Sample, by_class: bool) -> list[str]:
    """Refuse what cannot be fitted, and give notes on what is fitted only in part."""
    (values, covariates, _), notes, p = sample.measures, [], len(sample.features)
    is_blind = np.isnan(values).all(axis=1) | np.isnan(covariates).any(axis=1)
    if is_blind.any():
        notes.append(
            f"For {listing(sample.names[is_blind])}, a covariate or every feature is missing, so traits say nothing. "
            "A covariate with gaps is better given as a feature."
        )
    usable = np.intersect1d(sample.labelled, np.flatnonzero(~is_blind))
    counts = np.bincount(sample.label[usable], minlength=len(sample.classes))
    if counts.min() < 2:
        raise InputError(
            f"The class '{sample.classes[counts.argmin()]}' has fewer than two measured species. Add measurements, "
            "merge it with another class, or leave its labels empty."
        )
    if sample.trees and len(counts) > MOST_CLASSES_ON_TREE:
        raise InputError(f"A tree can carry {MOST_CLASSES_ON_TREE} classes, not {len(counts)}. Merge some.")
    if p > (limit := MOST_FEATURES_ON_TREE if sample.trees else MOST_FEATURES):
        raise InputError(
            f"{p:,} features exceed the limit of {limit:,}. Use fewer; pc.BayesianClassifier takes any number."
        )
    room = len(usable) - len(counts) - covariates.shape[1]
    if p > room and sample.trees:
        raise InputError(
            f"{p} features are more than {len(usable)} labelled species in {len(counts)} classes can support. Use at "
            f"most {max(room, 0)}, add species, or pass tree=False to rely on a shrunken covariance."
        )
    if p > (room := counts.min() - 1 - covariates.shape[1] if by_class else room):
        advice = "share one covariance" if by_class else "use fewer features"
        notes.append(
            f"{p} features are more than the labelled species can support ({max(room, 0)}), so the covariance rests on "
            f"shrinkage. Check the result with pc.cross_validate, or {advice}."
        )
    else:
        require_independent(sample, usable)
    return notes


def require_independent(sample: Sample, rows: np.ndarray) -> None:
    """Refuse a column that the classes and the columns before it give exactly."""
    rows = rows[~np.isnan(sample.measures.columns[rows]).any(axis=1)]
    columns, indicators = sample.measures.columns[rows], np.eye(len(sample.classes))[sample.label[rows]]
    indicators = indicators[:, indicators.any(axis=0)]
    if len(rows) >= columns.shape[1] + len(sample.classes):
        columns = columns - columns.mean(axis=0)
        left = np.abs(np.diag(np.linalg.qr(np.hstack([indicators, columns]), mode="r")))[indicators.shape[1] :]
        for j in np.flatnonzero(left <= 1e-7 * np.linalg.norm(columns, axis=0)):
            raise InputError(
                f"'{(*sample.features, *sample.covariates)[j]}' follows exactly from the label and the other features, "
                "so it has no scatter of its own. Leave it out."
            )
