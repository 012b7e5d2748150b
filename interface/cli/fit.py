"""`phylocause fit`."""

import argparse
import itertools
import json
import shutil
import textwrap
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from phylocause.cli.inputs import build_model, read_study
from phylocause.cli.main import NOT_CONVERGED, OK
from phylocause.files import replacing, write_csv
from phylocause.graphs.errors import ConvergenceWarning, InputError

# Every clade of a large tree, spelt out, would outgrow the data.
_LEAST_PROBABILITY = 0.05


def run(arguments: argparse.Namespace) -> int:
    study, graph = read_study(arguments)
    if not graph:
        raise InputError(f'Give a graph in quotes, such as "x -> y". The columns are {", ".join(study.columns)}.')
    model = build_model(arguments, study, graph)
    from phylocause.causal.assumptions import assumptions
    from phylocause.inference.settings import settings

    options = {name: getattr(arguments, name) for name in ("draws", "chains", "cores", "seed", "max_thinning")}
    settings(**options)
    folder = Path(arguments.out).expanduser() if arguments.out else _new_folder()
    # Claimed before sampling, so that a folder that cannot be written costs no time.
    with replacing(folder / "fit.nc") as scratch:
        scratch.touch()
        fit = model.fit(progress=arguments.progress, **options)
        fit.save(scratch)

    warnings.simplefilter("ignore", ConvergenceWarning)  # it has been shown once
    events = fit.events()
    tables = {
        "effects": fit.effects().reset_index(),
        "ordinary_effects": fit.effects(events=False).reset_index(),
        "contrasts": fit.contrasts().reset_index(),
        "events": events[events["probability"] >= _LEAST_PROBABILITY],
        "parameters": fit.parameters().reset_index(),
    }
    for name, table in tables.items():
        write_csv(_with_clades(table, str), folder / f"{name}.csv")
    report = fit.report(folder / "report.html")

    if arguments.json:
        result = {"ok": fit.converged, "converged": fit.converged, "problems": fit.problems, "summary": fit.summary()}
        result |= {name: _records(table) for name, table in tables.items()}
        result |= {
            "n_species": study.n_species,
            "notes": assumptions(model._spec),
            "seed": fit.seed,
            "versions": fit.versions,
        }
        print(json.dumps(result | {"report": str(report), "fit": str(folder / "fit.nc")}, indent=2))
    else:
        width = min(shutil.get_terminal_size().columns, 110)
        lines = (
            textwrap.fill(line, width, break_on_hyphens=False, break_long_words=False)
            for line in fit.summary().splitlines()
        )
        print(*lines, f"\nReport: {report}", sep="\n")
    return OK if fit.converged else NOT_CONVERGED


def _new_folder() -> Path:
    """Earlier results are replaced only when the user names their folder."""
    names = itertools.chain(["phylocause-results"], (f"phylocause-results-{number}" for number in itertools.count(2)))
    return next(folder for folder in map(Path, names) if not folder.exists())


def _with_clades(table: pd.DataFrame, spell: Any) -> pd.DataFrame:
    return table.assign(clade=table["clade"].map(spell)) if "clade" in table else table


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """JSON has no NaN."""
    return _with_clades(table, list).astype(object).where(table.notna(), None).to_dict("records")
