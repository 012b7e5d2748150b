"""`phylocause classify`."""

import argparse
import warnings
from typing import Any

from phylocause.cli.inputs import by_trait, pairs_of, read_priors, read_study, sampling_options, subset
from phylocause.cli.outputs import check_facts, finish, records, results_folder, wrapped
from phylocause.data.study import Study
from phylocause.files import write_csv
from phylocause.graphs.errors import ConvergenceWarning, InputError


def run(arguments: argparse.Namespace) -> int:
    from phylocause.auditing.run import audit
    from phylocause.classify.validation import cross_validate

    sampling = sampling_options(arguments)
    seed = sampling["seed"]
    fit, is_bayesian = _fit(arguments, sampling), arguments.method == "bayes"
    warnings.simplefilter("ignore", ConvergenceWarning)  # it has been shown once
    held_out = cross_validate(fit, by=arguments.by, seed=seed, cores=arguments.cores, progress=arguments.progress)
    tables = {
        "classes": fit.classes().reset_index(),
        "calls": fit.calls().reset_index(),
        "scores": held_out.table.rename_axis("evidence").reset_index(),
        "held_out": held_out.probabilities.join(held_out.truth, lsuffix=" (class)").reset_index(),
    }
    checks = None
    if arguments.audit:
        drop = {f"{column} = {value}": {column: value} for column, value in pairs_of("--drop", arguments.drop)}
        options = {name: getattr(arguments, name) for name in ("resamples", "error", "group", "cores", "progress")}
        checks = audit(fit, drop=drop or None, confounders=arguments.confounder, seed=seed, **options)

    folder = results_folder(arguments)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    files = {"fit": fit.save(folder / "fit.nc")} if is_bayesian else {}
    files["report"] = fit.report(folder / "report.html")
    files |= {"audit_report": checks.report(folder / "audit.html")} if checks else {}
    for stale in {folder / "fit.nc", folder / "audit.html"} - set(files.values()):
        if stale.exists():
            warnings.warn(f"'{stale}' is from an earlier run, and does not belong to these results.", stacklevel=1)

    summary = "\n\n".join([fit.summary(), *[held_out.summary()] * (not is_bayesian or arguments.by != "species")])
    facts: dict[str, Any] = {name: records(table) for name, table in tables.items()}
    facts |= {name: str(path) for name, path in files.items()}
    parts = [wrapped(summary) if is_bayesian else summary]
    if checks:
        facts["audit"] = check_facts(checks)
        parts += [wrapped(checks.summary()), f"Audit: {files['audit_report']}"]
    text = "\n\n".join([*parts, f"Report: {files['report']}"])
    problems, notes = (fit.problems, fit.notes) if is_bayesian else ([], fit.study.notes)
    return finish(arguments, text, facts, summary=summary, problems=problems, notes=notes, seed=seed)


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
        study = read_table_study(words[0], words[1], arguments.species, arguments.sheet, arguments.decimal)
        return subset(arguments, study), words[1:]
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
            options["class_prior"] = {name: float(weight) for name, weight in pairs_of("--class-prior", given)}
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
    return model.fit(**sampling)
