"""Fitting a model from the command line, and writing what it found."""

import argparse
import itertools
import json
import shutil
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from phylocause.cli.main import INTERRUPTED, NOT_CONVERGED, OK
from phylocause.files import replacing, write_csv
from phylocause.graphs.errors import ConvergenceWarning

# Every clade of a large tree, spelt out, would outgrow the data.
_LEAST_PROBABILITY = 0.05


def fit_and_write(
    arguments: argparse.Namespace,
    run: Callable[..., Any],
    tables_of: Callable[[Any], dict[str, pd.DataFrame]],
    facts_of: Callable[[Any, Path], dict[str, Any]],
) -> int:
    """`run` takes the keywords of `Model.fit`. `facts_of` gives the rest of the JSON, and may write further files."""
    from phylocause.inference.settings import settings

    options = {name: getattr(arguments, name) for name in ("draws", "chains", "cores", "seed", "max_thinning")}
    settings(**options)
    folder = Path(arguments.out).expanduser() if arguments.out else new_folder()
    # Claimed before sampling, so that a folder that cannot be written costs no time.
    with replacing(folder / "fit.nc") as scratch:
        scratch.touch()
        fit = run(progress=arguments.progress, **options)
        fit.save(scratch)

    warnings.simplefilter("ignore", ConvergenceWarning)  # it has been shown once
    events = fit.events()
    if fit.kind == "pooled":
        tables_of, facts_of = _pooled_tables, lambda *_: {}
    tables = tables_of(fit) | {"events": events[events["probability"] >= _LEAST_PROBABILITY]}
    for name, table in tables.items():
        write_csv(_with_clades(table, str), folder / f"{name}.csv")
    report, facts = fit.report(folder / "report.html"), facts_of(fit, folder)
    checked, facts_of_checks = _check(fit, folder, getattr(arguments, "check", False))
    facts |= facts_of_checks

    if arguments.json:
        result = {"ok": fit.converged, "converged": fit.converged, "problems": fit.problems, "summary": fit.summary()}
        result |= {name: records(table) for name, table in tables.items()}
        result |= facts | {
            "n_species": fit.study.n_species,
            "notes": fit.notes,
            "seed": fit.seed,
            "versions": fit.versions,
        }
        print(json.dumps(result | {"report": str(report), "fit": str(folder / "fit.nc")}, indent=2))
    else:
        print(wrapped(fit.summary() + checked), f"\nReport: {report}", sep="\n")
    return INTERRUPTED if fit.interrupted else OK if fit.converged else NOT_CONVERGED


def wrapped(text: str) -> str:
    width = min(shutil.get_terminal_size().columns, 110)
    lines = (textwrap.fill(line, width, break_on_hyphens=False, break_long_words=False) for line in text.splitlines())
    return "\n".join(lines)


def _check(fit: Any, folder: Path, is_wanted: bool) -> tuple[str, dict[str, Any]]:
    """Text to print, and facts for JSON."""
    path = folder / "checks.html"
    if not is_wanted:
        path.unlink(missing_ok=True)  # an earlier fit's checks would pass for this one's
        return "", {}
    from phylocause.checks.run import check

    checks = check(fit)
    found = {name: {"verdict": own.verdict, "summary": own.summary()} for name, own in checks.items()}
    return f"\n\n{checks.summary()}\n\nChecks: {checks.report(path)}", {"checks": found, "checks_report": str(path)}


def _pooled_tables(fit: Any) -> dict[str, pd.DataFrame]:
    kind = fit._first.kind
    names = {"causal": ["contrasts"], "markov": ["rates", "changes"], "regimes": ["weights"]}[kind]
    tables = {name: getattr(fit, name)() for name in ("effects", "tree_uncertainty", *names, "parameters")}
    tables |= {} if kind == "regimes" else {"ordinary_effects": fit.effects(events=False)}
    return {name: table.reset_index() for name, table in (tables | {"effects_by_tree": fit.by_tree()}).items()}


def new_folder() -> Path:
    """Earlier results are replaced only when the user names their folder."""
    names = itertools.chain(["phylocause-results"], (f"phylocause-results-{number}" for number in itertools.count(2)))
    return next(folder for folder in map(Path, names) if not folder.exists())


def _with_clades(table: pd.DataFrame, spell: Any) -> pd.DataFrame:
    if "shifts" in table:
        sets = [list(map(spell, clades)) for clades in table["shifts"]]
        return table.assign(shifts=[" | ".join(clades) for clades in sets] if spell is str else sets)
    return table.assign(clade=table["clade"].map(spell)) if "clade" in table else table


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """JSON has no NaN."""
    return _with_clades(table, list).astype(object).where(table.notna(), None).to_dict("records")
