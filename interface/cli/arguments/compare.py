"""The arguments of `phylocause compare`."""

from typing import Any

from phylocause.cli.arguments.shared import (
    add_command,
    add_model,
    add_running,
    add_study,
)

_PURPOSE = "Weigh several causal graphs of the same data, and write a report."
_EXAMPLES = """examples:
  phylocause compare tree.nex traits.csv graphs.txt --out results
  phylocause compare tree.nex traits.csv graphs.txt --method evidence --no-events --json

GRAPHS is a file with a name, a colon and a graph on each line. An indented line goes on with the graph above it.
  direct: diet -> size; diet -> range
  indirect: diet -> size -> range
"""


def add_compare(commands: Any) -> None:
    parser = add_command(commands, "compare", _PURPOSE, _EXAMPLES)
    add_study(parser, "GRAPHS", "a file of named graphs")
    add_model(parser)
    group = parser.add_argument_group("comparing")
    group.add_argument(
        "--method",
        choices=("loo", "clade", "evidence"),
        default="loo",
        help="leave out species (default) or whole clades, or use marginal likelihoods",
    )
    group.add_argument("--outcome", metavar="TRAIT", help="compare on this one trait, given the others")
    group.add_argument(
        "--max-refits", type=int, default=10, metavar="N", help="for each fit, where importance sampling fails (10)"
    )
    add_running(parser)
