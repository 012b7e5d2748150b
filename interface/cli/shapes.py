"""`phylocause shapes`."""

import argparse
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import phylocause as pc
from phylocause.cli.inputs import chosen_root, sampling_options
from phylocause.cli.outputs import finish, results_folder, wrapped
from phylocause.cli.quoting import whole_graph
from phylocause.data.shapes.alignment import Shapes
from phylocause.files import write_csv
from phylocause.graphs.errors import ConvergenceWarning, InputError, listing, warn
from phylocause.report.page import Page, write_report
from phylocause.report.parts import notes_section, software
from phylocause.shapes.analysis import Analysis
from phylocause.wording import listed_notes

_NEEDS = dict.fromkeys(("mancova", "manova", "cva", "classify", "novelty", "trial", "stress", "select"), "group")
_NEEDS |= {"kmult": "tree", "pgls": "tree", "fit": "graph", "new": "group"}
_WITH_TREE = ("graph", "traits", "species", "synonyms", "root")
_NEEDS |= dict.fromkeys(_WITH_TREE, "tree")


def run(arguments: argparse.Namespace) -> int:
    for name in (*(arguments.run or ()), *(flag for flag in (*_WITH_TREE, "new") if getattr(arguments, flag))):
        if name in _NEEDS and not getattr(arguments, _NEEDS[name]):
            raise InputError(f"'{name}' needs --{_NEEDS[name]}.")
    sampling, shapes = sampling_options(arguments), _read(arguments)
    seed = sampling["seed"]
    new = arguments.new and pc.read_landmarks(arguments.new, dimensions=arguments.dimensions)
    jobs, skipped = _jobs(arguments, shapes, new, sampling), []
    results: dict[str, Analysis] = {"alignment": pc.shapes.overview(shapes, arguments.group)}
    for name in dict.fromkeys(arguments.run or _defaults(arguments, shapes)):
        try:
            results[name] = jobs[name]()
        except InputError as error:
            if arguments.run or name == ("fit" if arguments.graph else "kmult") or (name == "novelty" and new):
                raise
            skipped.append(f"'{name}' was skipped: {error}")
            warn(skipped[-1])

    warnings.simplefilter("ignore", ConvergenceWarning)  # it has been shown once
    tables = {
        f"{name}_{key}".removeprefix(f"{key}_"): own
        for name, result in results.items()
        for key, own in result.tables().items()
    }
    if new and "classify" in results:
        tables["classify_new"] = results["classify"].classes(new)
    notes = list(dict.fromkeys([*(note for result in results.values() for note in result.notes), *skipped]))
    report = _write(arguments, shapes, results, tables, notes, seed)
    problems = [problem for result in results.values() for problem in result.problems]
    summaries = {name: " ".join([result.alarm, *result._sentences()]).strip() for name, result in results.items()}
    found = {
        name: json.loads(_flat(own).to_json(orient="records", double_precision=15)) for name, own in tables.items()
    }
    summary = "\n\n".join(f"{results[name].title}\n{text}" for name, text in summaries.items())
    calls = tables["classify_new"].round(3).to_string(max_rows=30) if "classify_new" in tables else ""
    text = "\n\n".join(filter(None, [wrapped(summary), calls, wrapped(listed_notes(notes)), f"Report: {report}"]))
    facts = {"summaries": summaries, "tables": found, "report": str(report)}
    return finish(arguments, text, facts, summary=summary, problems=problems, notes=notes, seed=seed)


def _read(arguments: argparse.Namespace) -> Shapes:
    if arguments.example == bool(arguments.files):
        raise InputError("Give landmark files or a folder, as in: skulls.tps --group species. Or try --example.")
    files = arguments.files[0] if len(arguments.files) == 1 else arguments.files
    options = {"dimensions": arguments.dimensions, "sheet": arguments.sheet}
    landmarks = pc.shapes.example_landmarks() if arguments.example else pc.read_landmarks(files, **options)
    landmarks = landmarks.with_table(arguments.table) if arguments.table else landmarks
    sliding = {"slide": arguments.slide, "sliders": arguments.sliders, "recenter": not arguments.no_recenter}
    return pc.procrustes(landmarks, reflect=arguments.reflect, **sliding)


def _defaults(arguments: argparse.Namespace, shapes: Shapes) -> list[str]:
    if arguments.tree:
        return ["kmult", *["fit"] * bool(arguments.graph)]
    if not arguments.group:
        return ["regression", "linearity"]
    has_unknowns = bool(arguments.new or shapes.groups(arguments.group).isna().any())
    return [
        *["regression"] * bool(arguments.formula),
        "mancova",
        "manova",
        "cva",
        "classify",
        *["novelty"] * has_unknowns,
    ]


def _jobs(
    arguments: argparse.Namespace, shapes: Shapes, new: Any, sampling: dict[str, Any]
) -> dict[str, Callable[[], Analysis]]:
    own, group, formula = pc.shapes, arguments.group, arguments.formula or "log(size)"
    shuffles = {
        "seed": sampling["seed"],
        "permutations": 999 if arguments.permutations is None else arguments.permutations,
    }
    tests, folds = shuffles | {"pcs": arguments.pcs}, {name: sampling[name] for name in ("seed", "cores", "progress")}
    names = [name.strip() for name in (arguments.panel or "").split(",")]
    panel = {"panel": names if len(names) > 1 else names[0]} if arguments.panel else {}
    matching = {"species": arguments.species, "synonyms": arguments.synonyms, "root": chosen_root(arguments)}
    study = arguments.tree and own.study(arguments.tree, shapes, arguments.traits, **matching)
    compared = shapes
    if arguments.standardize:
        size = pd.to_numeric(arguments.standardize, errors="coerce")
        compared = own.standardize(shapes, group, size=arguments.standardize if pd.isna(size) else float(size))
    return {
        "regression": lambda: own.regression(shapes, formula, **tests),
        "linearity": lambda: own.linearity(shapes, **shuffles),
        "mancova": lambda: own.mancova(shapes, group, **tests),
        "allometry": lambda: own.allometry(shapes, group, **sampling),
        "manova": lambda: own.manova(compared, group, **tests),
        "cva": lambda: own.cva(compared, group, pcs=arguments.pcs),
        "classify": lambda: own.classify(shapes, group, **panel, **folds),
        "novelty": lambda: own.novelty(shapes, group, new, **folds),
        "trial": lambda: own.novelty_trial(shapes, group, **folds),
        "stress": lambda: own.stress(shapes, group, **panel, **folds),
        "select": lambda: own.select_landmarks(shapes, group, **folds),
        "kmult": lambda: own.kmult(study, **shuffles),
        "pgls": lambda: own.pgls(study, formula, **tests),
        "fit": lambda: _model(arguments.graph, study).fit(**sampling),
    }


def _model(graph: str, study: Any) -> Any:
    if "shape" not in pc.dag(whole_graph(graph)):
        raise InputError('The graph must name the shape, in quotes, as in --graph "diet -> shape".')
    return pc.Model(graph, study)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table if isinstance(table.index, pd.RangeIndex) else table.reset_index(allow_duplicates=True)


def _write(
    arguments: argparse.Namespace,
    shapes: Shapes,
    results: dict[str, Analysis],
    tables: dict[str, pd.DataFrame],
    notes: list[str],
    seed: int,
) -> Path:
    folder = results_folder(arguments)
    tables = tables | {"scores": results["alignment"].pca.scores, "aligned": shapes.to_frame()}
    inputs = [*arguments.files, arguments.table, arguments.traits, arguments.new, arguments.sliders]
    outputs = {(folder / name).resolve() for name in ("aligned.tps", *(f"{name}.csv" for name in tables))}
    if clashes := [name for name in inputs if name and Path(name).expanduser().resolve() in outputs]:
        raise InputError(f"The results would replace {listing(clashes)}. Choose another --out.")
    for name, table in tables.items():
        write_csv(_flat(table), folder / f"{name}.csv")
    pc.write_landmarks(shapes, folder / "aligned.tps")
    for name, result in results.items() if arguments.save else ():
        result.save(folder / f"{name}.nc")
    sections = [(result.title, result._blocks()) for result in results.values()]
    sections.append(notes_section(notes))
    page = Page(f"Shapes from {shapes.source}", f"{software(results['alignment'].versions)}, seed {seed}", sections)
    return write_report(page, folder / "report.html", " ".join(result.alarm for result in results.values()).strip())
