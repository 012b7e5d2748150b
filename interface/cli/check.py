"""`phylocause check`."""

import argparse
import json
import warnings
from typing import Any

import numpy as np
import pandas as pd

from phylocause.cli.inputs import build_model, chosen_root, read_study
from phylocause.cli.main import BAD_INPUT, OK
from phylocause.data.study import Study
from phylocause.data.trees import read_trees
from phylocause.graphs.errors import InputError, InputWarning, listing
from phylocause.graphs.tree import Tree
from phylocause.models.trees.each import on_each_tree


def run(arguments: argparse.Namespace) -> int:
    warnings.simplefilter("ignore", InputWarning)  # the notes are part of the result
    if arguments.tree and not arguments.table and not arguments.example:
        trees = read_trees(arguments.tree)
        study, graph = Study(trees, pd.DataFrame(index=trees[0].tips), root=chosen_root(arguments)), None
    else:
        study, graph = read_study(arguments)
    problems: list[str] = []

    def attempt(step: Any, *inputs: Any) -> Any:
        try:
            return step(*inputs)
        except InputError as error:
            problems.extend([str(error)] if str(error) not in problems else [])

    attempt(on_each_tree, study, lambda one, _: one.fitting_tree())
    columns = {name: attempt(_describe_column, study, name) for name in study.columns}
    model = attempt(build_model, arguments, study, graph) if graph else None
    # With a graph, only what it uses has to be sound.
    is_ready = model is not None if graph else not problems
    result = {
        "ok": is_ready,
        "n_trees": len(study.trees),
        "tree": _describe_tree(study.trees[0]),
        "columns": {name: column or {"kind": "unreadable"} for name, column in columns.items()},
        "model": model and str(model),
        "notes": list(study.notes),
        "problems": problems,
    }
    print(json.dumps(result, indent=2) if arguments.json else _as_text(result))
    return OK if is_ready else BAD_INPUT


def _describe_tree(tree: Tree) -> dict[str, Any]:
    facts = {
        "n_tips": tree.n_tips,
        "rooted": tree.rooted,
        "polytomies": int((np.bincount(tree.parent[1:], minlength=1) > 2).sum()),
    }
    if tree.has_lengths:
        facts |= {"height": tree.height, "total_length": tree.total_length, "ultrametric": tree.is_ultrametric}  # type: ignore[dict-item]
    return facts


def _describe_column(study: Study, name: str) -> dict[str, Any]:
    if study.kind(name) == "discrete":
        levels, allowed = study.states(name)
        missing = ~study._has_value(name)
        several = int((allowed[~missing].sum(axis=1) > 1).sum())
        counts = {"missing": int(missing.sum())} | ({"several_states": several} if several else {})
        return {"kind": "discrete", **counts, "levels": list(levels)}
    values = study.numbers(name)
    known = ~np.isnan(values)
    facts = {"kind": "continuous", "missing": study.n_species - len(np.unique(study.row_species[known]))}
    return facts | (
        {"min": values[known].min(), "mean": values[known].mean(), "max": values[known].max()} if known.any() else {}
    )


def _as_text(result: dict[str, Any]) -> str:
    tree = result["tree"]
    facts = [f"{tree['n_tips']:,} tips", "rooted" if tree["rooted"] else "unrooted"]
    if "height" in tree:
        facts += [f"height {tree['height']:.6g}", "ultrametric" if tree["ultrametric"] else "tips at unequal depths"]
    facts += [f"polytomies: {tree['polytomies']}"] if tree["polytomies"] else []
    lines = [("Tree: " if result["n_trees"] == 1 else f"First of {result['n_trees']:,} trees: ") + ", ".join(facts)]
    for name, column in result["columns"].items():
        facts = [column["kind"]]
        facts += [listing(column["levels"], 8)] if column.get("levels") else []
        facts += [f"{column['min']:.6g} to {column['max']:.6g}, mean {column['mean']:.6g}"] if "min" in column else []
        facts += [f"{column['missing']} unknown"] if column.get("missing") else []
        facts += [f"{column['several_states']} with several states"] if "several_states" in column else []
        lines.append(f"Column {name}: {'; '.join(facts)}")
    lines += [result["model"]] if result["model"] else [f"Note: {note}" for note in result["notes"]]
    lines += [f"Problem: {problem}" for problem in result["problems"]]
    return "\n".join([*lines, "Ready to fit." if result["ok"] else "Not ready to fit."])
