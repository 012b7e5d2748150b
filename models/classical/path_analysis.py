"""Phylogenetic path analysis (von Hardenberg & Gonzalez-Voyer 2013): each graph's independencies, tested by PGLS."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import networkx as nx
import pandas as pd
from scipy.special import chdtrc, softmax

from phylocause.data.study import Study
from phylocause.graphs.causal.equivalence import are_equivalent
from phylocause.graphs.causal.independence import basis_set
from phylocause.graphs.causal.nodes import find_nodes, free_pairs
from phylocause.graphs.dags import causal_order, dag
from phylocause.graphs.errors import InputError, listing, warn
from phylocause.models.classical.path_record import PATH_COLUMNS, PathAnalysis
from phylocause.models.classical.pgls import PGLS, fit_sample
from phylocause.models.classical.sample import Sample, complete_variables
from phylocause.models.design import Predictor, check_design, expand
from phylocause.models.options import annotate, refuse_latent
from phylocause.models.processes import find_process
from phylocause.models.variables import Continuous, Factor

type Regress = Callable[[str, frozenset[str]], PGLS]

# As in R. It keeps one hopeless claim from making C infinite.
LEAST_P = 2.0**-52
_TEST_COLUMNS = ["graph", "response", "tested", "given", "p_value"]


def path_analysis(
    study: Study,
    graphs: Mapping[str, str | nx.DiGraph],
    *,
    process: str | Mapping[str, str] = "lambda",
    order: Sequence[str] | None = None,
    family: Mapping[str, str] | None = None,
    reference: Mapping[str, Any] | None = None,
) -> PathAnalysis:
    """Test and rank named causal graphs, by ML regressions on the species that have every trait.

    For a graph's k claims, `C = -2 sum(log p)` is chi-squared on 2k degrees of freedom. With q its nodes plus its
    arrows and n species, `CICc = C + 2 q n / (n - 1 - q)`.

    Args:
        process: Of the residuals, for all traits or by trait. It is as in `pc.Model`, and so are `family` and
            `reference`.
        order: Every trait. Where neither of a pair descends from the other, the later is the response. By default,
            the causal order on which most graphs agree.
    """
    dags, notes = _read_graphs(graphs)
    traits = _shared_traits(dags)
    refuse_latent(traits, "Path analysis")
    annotate(traits, study, process=process, family=family, reference=reference)
    options = {name: {key: own.get(key) for key in ("family", "reference", "se")} for name, own in traits.nodes.items()}
    for note in notes:
        warn(note)
    layout, variables, data_notes = complete_variables(study, options)
    factors = {name for name, variable in variables.items() if isinstance(variable, Factor)}
    rank = {name: (name not in factors, place) for place, name in enumerate(_order(dags, traits, order))}
    regressions: dict[tuple[str, frozenset[str]], PGLS] = {}

    def regress(response: str, causes: frozenset[str]) -> PGLS:
        if (response, causes) not in regressions:
            outcome, predictors = variables[response], expand(response, [(name,) for name in sorted(causes)], variables)
            if not isinstance(outcome, Continuous) or len(predictors) > len(causes):
                raise InputError(
                    f"Path analysis cannot regress '{response}' on {listing(sorted(causes))}: a response must be "
                    "continuous, and a discrete cause must have two levels. Remove that trait, or set its family."
                )
            check_design(outcome, predictors, outcome.observed)
            chosen = find_process(traits.nodes[response].get("process", "lambda"))
            regressions[response, causes] = fit_sample(Sample(layout, outcome, predictors, ()), chosen)
        return regressions[response, causes]

    n = len(layout.tips)
    sizes = {name: len(graph) + len(graph.edges) + len(free_pairs(graph)) for name, graph in dags.items()}
    if n <= sizes[largest := max(sizes, key=sizes.__getitem__)] + 1:
        raise InputError(
            f"Too few species: the CICc of '{largest}' needs at least {sizes[largest] + 2}, and there are {n}. "
            "Add species, or simplify the graph."
        )
    claims = [(name, *test) for name, graph in dags.items() for test in _tests(graph, rank, regress)]
    tests = pd.DataFrame(claims, columns=_TEST_COLUMNS)
    rows = [(name, *path) for name, graph in dags.items() for path in _paths(graph, regress)]
    paths = pd.DataFrame(rows, columns=["graph", "arrow", *PATH_COLUMNS]).set_index(["graph", "arrow"])
    table = _ranking(tests, sizes, n)
    return PathAnalysis(table, tests, paths, _equivalent(dags), dags, regressions, n, (*notes, *data_notes))


def _read_graphs(graphs: Mapping[str, str | nx.DiGraph]) -> tuple[dict[str, nx.DiGraph], list[str]]:
    """Each graph, with every trait that any of them has, since CICc compares claims about the same traits."""
    if not isinstance(graphs, Mapping) or not graphs:
        raise InputError(
            "Path analysis takes named graphs, as in {'direct': 'a -> b; a -> c', 'chain': 'a -> b -> c'}."
        )
    dags, notes = {}, []
    for name, text in graphs.items():
        try:
            dags[str(name)] = graph = dag(text)
        except InputError as error:
            raise InputError(f"In the graph '{name}': {error}") from None
        beyond = [node for node, products in graph.nodes(data="products") if products]
        beyond += [node for _, node, timing in graph.edges(data="timing", default="present") if timing != "present"]
        if beyond:
            raise InputError(
                f"In the graph '{name}', '{beyond[0]}' depends on a product, a power or a history, which has no path "
                "coefficient. Use plain arrows, or fit it with pc.Model."
            )
        notes += [
            f"In '{name}', a formula lets '{a}' and '{b}' covary. Write arrows to test their independence."
            for a, b in free_pairs(graph)
        ]
    traits = {node for graph in dags.values() for node in graph}
    for name, graph in dags.items():
        if absent := sorted(traits - set(graph)):
            notes.append(f"'{name}' does not mention {listing(absent)}, and is taken to have no arrows there.")
            graph.add_nodes_from(absent)
    return dags, notes


def _shared_traits(dags: Mapping[str, nx.DiGraph]) -> nx.DiGraph:
    """The nodes with their attributes, which hold for every graph since regressions are shared."""
    traits = nx.DiGraph()
    traits.add_nodes_from(sorted(next(iter(dags.values()))))
    for graph in dags.values():
        for node, own in graph.nodes.items():
            for key, value in own.items():
                if traits.nodes[node].setdefault(key, value) != value:
                    raise InputError(f"The graphs differ in the `{key}` of '{node}'. Give it one value in all of them.")
    return traits


def _order(dags: Mapping[str, nx.DiGraph], traits: nx.DiGraph, given: Sequence[str] | None) -> list[str]:
    if given is not None:
        if absent := set(traits) - set(order := find_nodes(traits, given)):
            raise InputError(f"`order` leaves out {listing(sorted(absent))}. List every trait.")
        return order
    if nx.is_directed_acyclic_graph(merged := nx.compose_all(dags.values())):
        return causal_order(merged)
    orders = [causal_order(graph) for graph in dags.values()]

    def n_before(name: str) -> int:
        return sum(2 * sum(own.index(other) < own.index(name) for own in orders) > len(orders) for other in traits)

    return sorted(traits, key=n_before)


def _slope(fit: PGLS, cause: str) -> tuple[Predictor, pd.Series]:
    [predictor] = [predictor for predictor in fit.sample.predictors if predictor.parts[0][0].name == cause]
    return predictor, fit.coefficients.loc[predictor.name]


def _tests(graph: nx.DiGraph, rank: Mapping[str, tuple[bool, int]], regress: Regress) -> list[tuple[Any, ...]]:
    rows = []
    for tested, response, given in basis_set(graph):
        if rank[response] < rank[tested] and not nx.has_path(graph, tested, response):
            tested, response = response, tested
        p_value = _slope(regress(response, given | {tested}), tested)[1]["p_value"]
        rows.append((response, tested, tuple(sorted(given)), max(p_value, LEAST_P)))
    return rows


def _paths(graph: nx.DiGraph, regress: Regress) -> list[tuple[Any, ...]]:
    rows = []
    for outcome in causal_order(graph):
        for cause in sorted(graph.pred[outcome]):
            fit = regress(outcome, frozenset(graph.pred[outcome]))
            predictor, slope = _slope(fit, cause)
            in_sds = slope[PATH_COLUMNS] * predictor.scale / fit.sample.outcome.scale
            rows.append((f"{predictor.name} -> {outcome}", *in_sds))
    return rows


def _ranking(tests: pd.DataFrame, sizes: Mapping[str, int], n: int) -> pd.DataFrame:
    rows = []
    for name, q in sizes.items():
        p_values = tests.loc[tests["graph"] == name, "p_value"]
        k, c = len(p_values), sum(-2 * math.log(p) for p in p_values)
        rows.append((k, q, float(c), chdtrc(2 * k, c) if k else math.nan, c + 2 * q * n / (n - 1 - q)))
    table = pd.DataFrame(rows, pd.Index(sizes, name="graph"), ["k", "q", "C", "p_value", "CICc"])
    delta = table["CICc"] - table["CICc"].min()
    return table.assign(delta=delta, weight=softmax(-delta.to_numpy() / 2)).sort_values("CICc", kind="stable")


def _equivalent(dags: Mapping[str, nx.DiGraph]) -> tuple[tuple[str, ...], ...]:
    groups = nx.equivalence_classes(dags, lambda one, other: are_equivalent(dags[one], dags[other]))
    return tuple(sorted(tuple(sorted(group)) for group in groups if len(group) > 1))
