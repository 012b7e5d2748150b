"""From arguments to a study and a model."""

import argparse
import ast
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from phylocause.cli.quoting import whole_graph
from phylocause.data.bundled import EXAMPLES, example
from phylocause.data.study import Study, read
from phylocause.graphs.dags import dag
from phylocause.graphs.errors import InputError

if TYPE_CHECKING:
    from phylocause.model import Model

_TRUTH = {"yes": True, "true": True, "no": False, "false": False}


def chosen_root(arguments: argparse.Namespace) -> Any:
    return _one_or_all(arguments.root)


def _one_or_all(values: list[str] | None) -> Any:
    return values[0] if values and len(values) == 1 else values or None


def sampling_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `Model.fit`, checked before any work. The seed is chosen now, so that all steps share it."""
    from phylocause.inference.settings import settings

    options = {name: getattr(arguments, name) for name in ("draws", "chains", "cores", "seed", "max_thinning")}
    return options | {"seed": settings(**options).seed, "progress": arguments.progress}


def read_study(arguments: argparse.Namespace) -> tuple[Study, str | None]:
    """The study, and the text of the graph if there is one."""
    if arguments.example:
        if arguments.table:
            raise InputError(
                '--example takes the place of the files. Give at most a graph beside it, such as "x -> y".'
            )
        study = example(arguments.example)
        graph = arguments.tree or EXAMPLES[arguments.example.strip().lower()].graph
    elif arguments.table:
        options = {name: getattr(arguments, name) for name in ("species", "synonyms", "sheet", "decimal")}
        study = read(arguments.tree, arguments.table, root=chosen_root(arguments), **options)
        graph = arguments.graph
    else:
        raise InputError(
            'Give a tree, a table and a graph, as in: tree.nex traits.csv "x -> y". Or try --example mammals.'
        )
    return subset(arguments, study), graph


def subset(arguments: argparse.Namespace, study: Study) -> Study:
    where: dict[str, list[str]] = {}
    for column, value in pairs_of("--where", arguments.where):
        where.setdefault(column, []).append(value)
    clade = _one_or_all(arguments.clade)
    return study.subset(clade=clade, where=where or None) if clade or where else study


def build_model(arguments: argparse.Namespace, study: Study, text: str) -> "Model":
    from phylocause.model import Model

    graph = dag(whole_graph(text))
    return Model(graph, study, **model_options(arguments, study, graph))


def model_options(arguments: argparse.Namespace, study: Study, graph: Any) -> dict[str, Any]:
    from phylocause.models.options import OF_ONE_TRAIT, present_of

    options: dict[str, Any] = {"latent": arguments.latent, "priors": read_priors(arguments)}
    for name in ("process", "events", "family", "rates", "rate_classes", "root_state", *OF_ONE_TRAIT):
        entries = getattr(arguments, name)
        if name in OF_ONE_TRAIT and len(graph) > 1 and (bare := [e for e in entries if "=" not in e]):
            raise InputError(f"Say which trait --{name} is for, as in --{name} TRAIT={bare[0]}.")
        own = by_trait(entries, [node for node in graph if present_of(study, node) == node])
        options[name.removesuffix("_state")] = {trait: _typed(name, value) for trait, value in own.items()}
    arrows = [f"{cause} -> {outcome}" for cause, outcome in graph.edges]
    return options | {"timing": by_trait(arguments.timing, arrows)}


def by_trait(entries: list[str], names: list[str]) -> dict[str, str]:
    """From entries of NAME=VALUE, or of a VALUE for all the names that have none of their own."""
    pairs = [_split(entry, names) for entry in entries]
    for_all = {name: value for own, value in pairs if not own for name in names}
    return for_all | {own: value for own, value in pairs if own}


def _split(entry: str, names: list[str]) -> tuple[str, str]:
    """A name or a value may hold "=" too, as the state ">=5" does."""
    signs = [sign.start() for sign in re.finditer("=", entry)]
    known = [at for at in signs if entry[:at].strip() in names]
    at = next(iter(known or [at for at in signs if not entry[:at].endswith(("<", ">"))]), None)
    return ("", entry.strip()) if at is None else (entry[:at].strip(), entry[at + 1 :].strip())


def _typed(option: str, value: str) -> Any:
    if option == "rate_classes" and value.isdecimal():
        return int(value)
    return _TRUTH.get(value.lower(), value) if option == "events" else value


def read_priors(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: _distribution(value) for key, value in pairs_of("--prior", arguments.prior)}


def pairs_of(flag: str, entries: list[str]) -> list[tuple[str, str]]:
    pairs = [entry.partition("=") for entry in entries]
    for key, equals, _ in pairs:
        if not equals:
            raise InputError(f"{flag} needs a name and a value joined by '=', but got '{key}'.")
    return [(key.strip(), value.strip()) for key, _, value in pairs]


def _distribution(text: str) -> Any:
    """A call of one of PyMC's distributions on plain numbers. It is parsed, never evaluated."""
    import pymc as pm

    name, bracket, rest = text.removeprefix("pm.").replace(".dist(", "(").partition("(")
    try:
        call = ast.parse(f"call{bracket}{rest}", mode="eval").body
        known = (*pm.distributions.continuous.__all__, *pm.distributions.discrete.__all__, "Dirichlet")
        if name not in known or not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError(name)
        keywords = {str(keyword.arg): np.array(ast.literal_eval(keyword.value), float) for keyword in call.keywords}
        upper = keywords.pop("upper", None) if name == "Poisson" else None
        dist = getattr(pm, name).dist(*(np.array(ast.literal_eval(value), float) for value in call.args), **keywords)
        return dist if upper is None else pm.Truncated.dist(dist, upper=int(upper))
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read the prior '{text}'. Give a PyMC distribution and numbers: Normal(0, 1)."
        ) from None
