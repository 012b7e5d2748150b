"""What the commands write and print, and the codes with which they end."""

import argparse
import itertools
import json
import shutil
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from phylocause.cli.inputs import sampling_options
from phylocause.cli.main import INTERRUPTED, NOT_CONVERGED, OK
from phylocause.files import replacing, write_csv
from phylocause.graphs.errors import ConvergenceWarning
from phylocause.inference.diagnostics import INCOMPLETE
from phylocause.result import current_versions

# Every clade of a large tree, spelt out, would outgrow the data.
_LEAST_PROBABILITY = 0.05


def fit_and_write(
    arguments: argparse.Namespace,
    run: Callable[..., Any],
    tables_of: Callable[[Any], dict[str, pd.DataFrame]],
    facts_of: Callable[[Any, Path], dict[str, Any]],
) -> int:
    """`run` takes the keywords of `Model.fit`. `facts_of` gives the rest of the JSON, and may write further files."""
    options, folder = sampling_options(arguments), results_folder(arguments)
    # Claimed before sampling, so that a folder that cannot be written costs no time.
    with replacing(folder / "fit.nc") as scratch:
        scratch.touch()
        fit = run(**options)
        fit.save(scratch)

    warnings.simplefilter("ignore", ConvergenceWarning)  # it has been shown once
    events = fit.events()
    if fit.kind == "pooled":
        tables_of, facts_of = fit_tables, lambda *_: {}
    tables = tables_of(fit) | {"events": events[events["probability"] >= _LEAST_PROBABILITY]}
    for name, table in tables.items():
        write_csv(_with_clades(table, str), folder / f"{name}.csv")
    report, facts = fit.report(folder / "report.html"), facts_of(fit, folder)
    checked, facts_of_checks = _check(fit, folder, getattr(arguments, "check", False))
    facts |= facts_of_checks

    facts |= {name: records(table) for name, table in tables.items()}
    facts |= {"n_species": fit.study.n_species, "report": str(report), "fit": str(folder / "fit.nc")}
    text = f"{wrapped(fit.summary())}{checked}\n\nReport: {report}"
    return finish(arguments, text, facts, summary=fit.summary(), problems=fit.problems, notes=fit.notes, seed=fit.seed)


def finish(
    arguments: argparse.Namespace,
    text: str,
    facts: Mapping[str, Any],
    *,
    summary: str,
    problems: Sequence[str],
    notes: Sequence[str],
    seed: int,
) -> int:
    """Print the text, or as JSON the facts beside those that every analysis has. Gives the exit code."""
    shared = {"ok": not problems, "converged": not problems, "problems": problems, "summary": summary, "notes": notes}
    shared |= {"seed": seed, "versions": current_versions()}
    print(json.dumps({**shared, **facts}, indent=2) if arguments.json else text)
    return INTERRUPTED if any(INCOMPLETE in problem for problem in problems) else NOT_CONVERGED if problems else OK


def wrapped(text: str) -> str:
    options: dict[str, Any] = {"break_on_hyphens": False, "break_long_words": False}
    width = min(shutil.get_terminal_size().columns, 110)
    return "\n".join(
        textwrap.fill(line, width, subsequent_indent="  " * line.startswith("- "), **options)
        for line in text.splitlines()
    )


def check_facts(checks: Mapping[str, Any]) -> dict[str, Any]:
    return {name: {"verdict": own.verdict, "summary": own.summary()} for name, own in checks.items()}


def _check(fit: Any, folder: Path, is_wanted: bool) -> tuple[str, dict[str, Any]]:
    """Text to print, and facts for JSON."""
    path = folder / "checks.html"
    if not is_wanted:
        path.unlink(missing_ok=True)  # an earlier fit's checks would pass for this one's
        return "", {}
    from phylocause.checks.run import check

    checks = check(fit)
    facts = {"checks": check_facts(checks), "checks_report": str(checks.report(path))}
    return f"\n\n{wrapped(checks.summary())}\n\nChecks: {path}", facts


def fit_tables(fit: Any) -> dict[str, pd.DataFrame]:
    """Of any fit of a graph, to one tree or to several."""
    kind = fit._first.kind if fit.kind == "pooled" else fit.kind
    names = {"causal": ["contrasts"], "markov": ["rates", "changes"], "regimes": ["weights"]}[kind]
    tables = {name: getattr(fit, name)() for name in ("effects", *names, "parameters")}
    tables["ordinary_effects"] = fit.effects(events=False)
    if fit.kind == "pooled":
        tables |= {"tree_uncertainty": fit.tree_uncertainty(), "effects_by_tree": fit.by_tree()}
    return {name: table.reset_index() for name, table in tables.items()}


def results_folder(arguments: argparse.Namespace) -> Path:
    """Earlier results are replaced only when the user names their folder."""
    if arguments.out:
        return Path(arguments.out).expanduser()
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
