"""The commands' arguments, and how they end."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from phylocause import __version__
from phylocause.cli.characters_arguments import add_characters_command
from phylocause.cli.classify_arguments import add_classify_command
from phylocause.cli.compare_arguments import add_compare_command
from phylocause.cli.graph_arguments import add_graph_command
from phylocause.cli.shapes_arguments import add_shapes_command
from phylocause.graphs.errors import InputError, InputWarning

OK, BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 0, 2, 3, 130
_CODES = "exit codes:\n  0 done, 2 bad input, 3 not converged (results are written, without verdicts), 130 interrupted"
_FIT_EXAMPLES = """examples:
  phylocause fit --example mammals
  phylocause fit tree.nex traits.csv "log(mass) -> log(range)" --out results
  phylocause fit tree.nwk traits.xlsx "brain ~ body + diet" --reference diet=leaves --se brain=brain_se
  phylocause fit tree.nwk traits.csv "a -> b; b -> c" --process ou --prior "effect=Normal(0, 0.5)" --json
"""
_REGIMES_EXAMPLES = """examples:
  phylocause regimes --example turtles log_length
  phylocause regimes --example sunfish gape_width --hypothesis feeding_mode
  phylocause regimes tree.nwk traits.csv fibre --hypothesis escape=escape.simmap --covariate "log(mass)"
"""
_CORRELATE_EXAMPLES = """examples:
  phylocause correlate --example bonyfish spawning_mode paternal_care
  phylocause correlate tree.nex traits.csv milk ear_bones --out results --json
  phylocause correlate tree.nex traits.csv flight diet --rates "flight=yes -> no" --root-state flight=yes
"""
_CHECK_EXAMPLES = """examples:
  phylocause check tree.nex
  phylocause check tree.nex traits.csv --json
  phylocause check tree.treefile traits.csv "x -> y" --root midpoint
"""
_DISCRETE_FLAGS = (
    ("--rates", "[TRAIT=]HOW", 'equal, symmetric, all_different, by_target, or arrows such as "a -> b; b <-> c"'),
    ("--root-state", "[TRAIT=]HOW", "a discrete trait's state at the root (default: equal, for any at equal odds)"),
)


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="phylocause",
        description="Is an association between traits replicated across a phylogeny, or did it arise once?",
        epilog=(
            f"{_FIT_EXAMPLES}  phylocause regimes --example turtles log_length\n  phylocause check tree.nex "
            f"traits.csv\n\n{_CODES}"
        ),
        formatter_class=raw,
    )
    parser.add_argument("--version", action="version", version=f"phylocause {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, purpose: str, examples: str) -> argparse.ArgumentParser:
        own = commands.add_parser(
            name, help=purpose, description=purpose, epilog=f"{examples}\n{_CODES}", formatter_class=raw
        )
        own.add_argument("tree", nargs="?", metavar="TREE", help="a Newick, NEXUS or SIMMAP file")
        own.add_argument("table", nargs="?", metavar="TABLE", help="traits, as CSV, TSV, R's output or Excel")
        subjects = {"regimes": ("TRAIT", "a continuous column"), "correlate": ("X", "a discrete column")}
        subjects["compare"] = ("GRAPHS", "a file of named graphs")
        subjects["classify"] = ("LABEL", "the column of classes, empty for the species to classify")
        metavar, text = subjects.get(name, ("GRAPH", 'such as "x -> y" or "y ~ a * b"'))
        own.add_argument("graph", nargs="?", metavar=metavar, help=text)
        own.add_argument("--example", metavar="NAME", help="a bundled study, such as mammals, in place of the files")
        own.add_argument("--json", action="store_true", help="print the result as JSON")
        _add_reading(own)
        if name != "classify":
            {"regimes": _add_regimes, "correlate": _add_correlate}.get(name, _add_model)(own)
        if name in ("fit", "regimes"):
            own.add_argument("--check", action="store_true", help="check the fit too, and write checks.html")
        return own

    _add_sampling(
        command("fit", "Fit a causal graph, and write a report with a verdict for each arrow.", _FIT_EXAMPLES)
    )
    _add_sampling(
        command("regimes", "Weigh adaptive hypotheses against free shifts of a trait's optimum.", _REGIMES_EXAMPLES)
    )
    _add_sampling(
        command(
            "correlate", "Test whether two discrete traits change together, or coincided once.", _CORRELATE_EXAMPLES
        )
    )
    _add_sampling(add_compare_command(command))
    _add_sampling(add_classify_command(command))
    command("check", "Say what was read from the files, and whether it can be fitted.", _CHECK_EXAMPLES)
    add_graph_command(commands)
    add_shapes_command(commands)
    add_characters_command(commands)
    return parser


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument("--species", metavar="COLUMN", help="the column of species names")
    group.add_argument("--synonyms", metavar="FILE", help="two columns: names in the table, and their tips")
    group.add_argument("--sheet", help="a workbook's sheet, by name or number")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, '.' or ','")
    group.add_argument(
        "--root", action="append", metavar="HOW", help="as_written, midpoint, or an outgroup's tip (repeat for several)"
    )
    group.add_argument(
        "--clade",
        action="append",
        metavar="TIP",
        help="keep the clade that these tips span (repeat), or that has this label",
    )
    group.add_argument("--where", action="append", metavar="COLUMN=VALUE", help="keep the rows with this value")


def _add_model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model (each may be repeated)")
    for flag, metavar, text in (
        (
            "--process",
            "[TRAIT=]NAME",
            "lambda (default), brownian, iid, ou, ou_random_root, early_burst, heavy_tailed",
        ),
        ("--events", "[TRAIT=]yes|no", "whether traits may jump at singular events (default: yes)"),
        ("--family", "TRAIT=NAME", "continuous, discrete, binary, logit, ordinal, categorical, count or binomial"),
        ("--order", "TRAIT=A,B,C", "an ordinal trait's states, from least to most"),
        ("--trials", "TRAIT=COLUMN", "a binomial trait's trials: a column, or a number"),
        ("--offset", "TRAIT=COLUMN", 'added to the log of a count\'s mean, as in "eggs=log(years)"'),
        ("--latent", "TRAIT", "a node that was not measured"),
        ("--reference", "FACTOR=LEVEL", "a factor's base level"),
        ("--se", "TRAIT=COLUMN", "a column of standard errors, on the raw scale"),
        ("--timing", "[ARROW=]WHEN", 'present (default) or history, as in "x -> y=history"'),
        *_DISCRETE_FLAGS,
        ("--rate-classes", "[TRAIT=]N", "a discrete trait's hidden rate classes"),
        ("--prior", "KEY=DISTRIBUTION", 'a PyMC distribution in the data\'s units, such as "effect=Normal(0, 1)"'),
    ):
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    group.add_argument(
        "--no-events", dest="events", action="append_const", const="no", help="the ordinary analysis alone"
    )


def _add_correlate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("second", nargs="?", metavar="Y", help="another")
    group = parser.add_argument_group("model (each may be repeated)")
    for flag, metavar, text in (*_DISCRETE_FLAGS, ("--prior", "rate=DISTRIBUTION", 'such as "rate=Exponential(100)"')):
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def _add_regimes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    for flag, metavar, text in (
        ("--hypothesis", "[NAME=]SOURCE", "a discrete column, or a SIMMAP file; repeat for several"),
        ("--covariate", "COLUMN", "a continuous trait that acts at the tips; repeat for several"),
        ("--prior", "KEY=DISTRIBUTION", 'such as "alpha=HalfCauchy(0.1)" or "n_events=Poisson(0.5, upper=10)"'),
    ):
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)
    group.add_argument("--se", metavar="COLUMN", help="the trait's standard errors, on the raw scale")
    group.add_argument("--estimate-error", action="store_true", help="add an unknown error, the same at every tip")
    group.add_argument("--histories", metavar="HOW", help="of a column: average (default) or parsimony")
    group.add_argument("--root-regime", metavar="NAME", help="for a SIMMAP file that leaves it open")
    group.add_argument(
        "--no-events", action="store_true", help="no free shifts: Hansen's model, which alone takes the rest"
    )
    group.add_argument("--process", default="ou", metavar="NAME", help="ou (default) or brownian")
    group.add_argument("--rates", default="shared", metavar="HOW", help="shared (default) or by_regime")
    group.add_argument(
        "--root-state", default="optimum", metavar="HOW", help="optimum (default), stationary or estimated"
    )


def _add_sampling(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the folder for results (default: a new phylocause-results)")
    group = parser.add_argument_group("sampling")
    for flag, text in (
        ("--draws", "draws kept from each chain (default: 1000, or 500 for each of several trees)"),
        ("--chains", "default: 4, or 2 for each of several trees"),
        ("--cores", "default: all"),
        ("--seed", "default: random, and reported"),
        ("--max-thinning", "the cap on iterations for each kept draw (default: 256, and less above 4,000 tips)"),
    ):
        group.add_argument(flag, type=int, metavar="N", help=text)
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, for trees, models and resamples")
    group.add_argument("--resume", metavar="DIR", help="keeps finished parts, for a rerun with the same --seed to skip")
    group.add_argument(
        "--progress", action=argparse.BooleanOptionalAction, help="progress bars (default: in a terminal)"
    )


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), _place(arguments):
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", InputWarning)
            return import_module(f"phylocause.cli.{arguments.command}").run(arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        if arguments.json:
            print(json.dumps({"ok": False, "error": str(error)}))
        return BAD_INPUT
    except BrokenPipeError:  # the reader has seen enough; the null device spares Python a last, failing flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OK
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED


def _place(arguments: argparse.Namespace) -> AbstractContextManager[None]:
    if not hasattr(arguments, "scheduler"):
        return nullcontext()
    from phylocause.inference.batch import parallel

    return parallel(arguments.scheduler, resume=arguments.resume)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
