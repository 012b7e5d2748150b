"""Arguments that mean the same in every command that has them."""

import argparse
import re
from typing import Any

EXIT_CODES = """exit codes:
  0 done, 2 bad input, 3 not converged (results are written, without verdicts), 130 interrupted"""
GRAPH = ("GRAPH", 'such as "x -> y" or "y ~ a * b"')
DISCRETE_FLAGS = (
    ("--rates", "[TRAIT=]HOW", 'equal, symmetric, all_different, by_target, or arrows such as "a -> b; b <-> c"'),
    ("--root-state", "[TRAIT=]HOW", "a discrete trait's state at the root (default: equal, for any at equal odds)"),
)


def add_command(commands: Any, name: str, purpose: str, examples: str) -> argparse.ArgumentParser:
    epilog, raw = f"{examples}\n{EXIT_CODES}", argparse.RawDescriptionHelpFormatter
    parser = commands.add_parser(name, help=purpose, description=purpose, epilog=epilog, formatter_class=raw)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def add_repeated(group: Any, *flags: tuple[str, str, str]) -> None:
    """Each is a flag, the look of its value, and its help."""
    for flag, metavar, text in flags:
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def add_study(parser: argparse.ArgumentParser, metavar: str, text: str) -> None:
    """A tree, a table, and what the command asks of them."""
    parser.add_argument("tree", nargs="?", metavar="TREE", help="a Newick, NEXUS or SIMMAP file")
    parser.add_argument("table", nargs="?", metavar="TABLE", help="traits, as CSV, TSV, R's output or Excel")
    parser.add_argument("graph", nargs="?", metavar=metavar, help=text)
    parser.add_argument("--example", metavar="NAME", help="a bundled study, such as mammals, in place of the files")
    group = parser.add_argument_group("reading")
    add_matching(group)
    add_sheet(group)
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, '.' or ','")
    add_repeated(
        group,
        ("--clade", "TIP", "keep the clade that these tips span (repeat), or that has this label"),
        ("--where", "COLUMN=VALUE", "keep the rows with this value"),
    )


def add_matching(group: Any) -> None:
    """How rows meet the tree."""
    group.add_argument("--species", metavar="COLUMN", help="the column of species names")
    group.add_argument("--synonyms", metavar="FILE", help="two columns: names in the table, and their tips")
    group.add_argument(
        "--root", action="append", metavar="HOW", help="as_written, midpoint, or an outgroup's tip (repeat for several)"
    )


def add_sheet(group: Any) -> None:
    group.add_argument("--sheet", type=_sheet, help="a workbook's sheet, by name or number")


def _sheet(text: str) -> str | int:
    """A longer number, such as a year, is a name."""
    return int(text) if re.fullmatch("[0-9]{1,2}", text) else text


def add_model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model (each may be repeated)")
    add_repeated(
        group,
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
        *DISCRETE_FLAGS,
        ("--rate-classes", "[TRAIT=]N", "a discrete trait's hidden rate classes"),
        ("--prior", "KEY=DISTRIBUTION", 'a PyMC distribution in the data\'s units, such as "effect=Normal(0, 1)"'),
    )
    group.add_argument(
        "--no-events", dest="events", action="append_const", const="no", help="the ordinary analysis alone"
    )


def add_running(parser: argparse.ArgumentParser, *, has_chains: bool = True) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--out", metavar="DIR", help="the folder for results (default: a new phylocause-results)")
    chains = [
        ("--draws", "draws kept from each chain (default: 1000, or 500 for each of several trees)"),
        ("--chains", "default: 4, or 2 for each of several trees"),
        ("--max-thinning", "the cap on iterations for each kept draw (default: 256, and less above 4,000 tips)"),
    ]
    for flag, text in [("--seed", "default: random, and reported"), ("--cores", "default: all"), *chains * has_chains]:
        group.add_argument(flag, type=int, metavar="N", help=text)
    group.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, for trees, models and resamples")
    group.add_argument("--resume", metavar="DIR", help="keeps finished parts, for a rerun with the same --seed to skip")
    group.add_argument(
        "--progress", action=argparse.BooleanOptionalAction, help="progress bars (default: in a terminal)"
    )
