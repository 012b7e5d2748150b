"""`phylocause classify`."""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

from phylocause.cli.inputs import _pairs, by_trait, read_priors, read_study, subset
from phylocause.cli.main import NOT_CONVERGED, OK
from phylocause.cli.outputs import new_folder, records, wrapped
from phylocause.data.study import Study
from phylocause.files import write_csv
from phylocause.graphs.errors import ConvergenceWarning, InputError


def run(arguments: argparse.Namespace) -> int:
    from phylocause.auditing.run import audit
    from phylocause.classify.validation import cross_validate
    from phylocause.inference.settings import settings

    sampling = {name: getattr(arguments, name) for name in ("draws", "chains", "cores", "seed", "max_thinning")}
    sampling["seed"] = seed = settings(**sampling).seed
    fit, is_bayesian = _fit(arguments, sampling), arguments.method == "bayes"
    warnings.simplefilter("ignore", ConvergenceWarning)  # it has been shown once
    held_out = cross_validate(fit, by=arguments.by, seed=seed, cores=arguments.cores)
    tables = {
        "classes": fit.classes().reset_index(),
        "calls": fit.calls().reset_index(),
        "scores": held_out.table.rename_axis("evidence").reset_index(),
        "held_out": held_out.probabilities.join(held_out.truth, lsuffix=" (class)").reset_index(),
    }
    checks = None
    if arguments.audit:
        drop = {f"{column} = {value}": {column: value} for column, value in _pairs("--drop", arguments.drop)}
        options = {name: getattr(arguments, name) for name in ("resamples", "error", "group", "cores", "progress")}
        checks = audit(fit, drop=drop or None, confounders=arguments.confounder, seed=seed, **options)

    folder = Path(arguments.out).expanduser() if arguments.out else new_folder()
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    files = {"fit": fit.save(folder / "fit.nc")} if is_bayesian else {}
    files["report"] = fit.report(folder / "report.html")
    files |= {"audit_report": checks.report(folder / "audit.html")} if checks else {}
    for stale in {folder / "fit.nc", folder / "audit.html"} - set(files.values()):
        if stale.exists():
            warnings.warn(f"'{stale}' is from an earlier run, and does not belong to these results.", stacklevel=1)

    converged = getattr(fit, "converged", True)
    texts = [fit.summary(), *[held_out.summary()] * (not is_bayesian or arguments.by != "species")]
    if arguments.json:
        result = {"ok": converged, "converged": converged, "summary": "\n\n".join(texts), "seed": seed}
        result |= {name: records(table) for name, table in tables.items()} | {
            name: str(own) for name, own in files.items()
        }
        verdicts = {name: {"verdict": own.verdict, "summary": own.summary()} for name, own in (checks or {}).items()}
        print(json.dumps(result | ({"audit": verdicts} if checks else {}), indent=2))
    else:
        print(
            wrapped("\n\n".join([*texts, *([checks.summary()] if checks else [])])),
            f"Report: {files['report']}",
            sep="\n\n",
        )
        print(f"Audit: {files['audit_report']}\n" if checks else "", end="")
    return OK if converged else NOT_CONVERGED


def _read(arguments: argparse.Namespace) -> tuple[Study, list[str]]:
    """The study, and the label followed by the features."""
    from phylocause.models.classify.reading import read_table_study

    words = [word for word in (arguments.tree, arguments.table, arguments.graph, *arguments.features) if word]
    n_files = 0 if arguments.example else 1 if arguments.no_tree else 2
    if len(words) < n_files + 2:
        raise InputError(
            "Give a tree (or --no-tree), a table, the label and features, as in: tree.nex bones.csv diving density"
        )
    if n_files == 1:
        sheet = int(arguments.sheet) if (arguments.sheet or "").isdecimal() else arguments.sheet
        return subset(
            arguments, read_table_study(words[0], words[1], arguments.species, sheet, arguments.decimal)
        ), words[1:]
    if arguments.example:
        arguments.tree = arguments.table = None
    return read_study(arguments)[0], words[n_files:]


def _fit(arguments: argparse.Namespace, sampling: dict[str, Any]) -> Any:
    from phylocause.classify import baselines
    from phylocause.classify.model import classifier

    study, (label, *features) = _read(arguments)
    options: dict[str, Any] = {}
    if len(given := arguments.class_prior) == 1 and "=" not in given[0]:
        options["class_prior"] = given[0]
    elif given:
        try:
            options["class_prior"] = {name: float(weight) for name, weight in _pairs("--class-prior", given)}
        except ValueError:
            raise InputError("--class-prior needs a number for each class, as in --class-prior diver=0.2.") from None
    if arguments.method != "bayes":
        if arguments.covariate or arguments.se or arguments.prior or arguments.covariance != "shared":
            raise InputError(
                "--covariate, --se, --prior and --covariance are for --method bayes. Remove them, or use that."
            )
        return getattr(baselines, arguments.method)(study, label, features, **options)
    options |= {
        "covariates": arguments.covariate,
        "se": by_trait(arguments.se, features),
        "covariance": arguments.covariance,
    }
    model = classifier(study, label, features, tree=not arguments.no_tree, priors=read_priors(arguments), **options)
    return model.fit(progress=arguments.progress, **sampling)
