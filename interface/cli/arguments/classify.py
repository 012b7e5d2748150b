"""The arguments of `phylocause classify`."""

from typing import Any

from phylocause.cli.arguments.shared import (
    add_command,
    add_running,
    add_study,
)

_PURPOSE = "Classify the species whose label is empty, and say how far to trust that."
_EXAMPLES = """examples:
  phylocause classify trees.nwk bones.csv diving compactness "log10(diameter)" --audit --out results
  phylocause classify tree.nex eyes.csv activity orbit --covariate "log(skull)" --se orbit=orbit_se
  phylocause classify tree.nex bones.csv diving compactness "log10(diameter)" --method pfda --by clade
  phylocause classify --no-tree skulls.csv species width height --by specimen
"""


def add_classify(commands: Any) -> None:
    parser = add_command(commands, "classify", _PURPOSE, _EXAMPLES)
    add_study(parser, "LABEL", "the column of classes, empty for the species to classify")
    parser.add_argument("features", nargs="*", metavar="FEATURE", help='a continuous column, or such as "log(mass)"')
    group = parser.add_argument_group("model")
    group.add_argument("--method", choices=("bayes", "pfda", "lda", "qda"), default="bayes", help="default: bayes")
    group.add_argument("--no-tree", action="store_true", help="give no TREE; species are then unrelated")
    group.add_argument("--covariance", choices=("shared", "by_class"), default="shared", help="default: shared")
    group.add_argument(
        "--by", choices=("species", "clade", "specimen"), default="species", help="what validation leaves out"
    )
    for flag, metavar, text in (
        ("--covariate", "COLUMN", "acts on the features, yet is no evidence of a class"),
        ("--se", "FEATURE=COLUMN", "a column of standard errors, on the raw scale"),
        ("--class-prior", "HOW", "frequencies, equal, or CLASS=WEIGHT for each class"),
        ("--prior", "KEY=DISTRIBUTION", 'such as "epsilon=Beta(1, 9)"'),
    ):
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text} (repeat for several)")
    group = parser.add_argument_group("audit")
    group.add_argument("--audit", action="store_true", help="run every check, and write audit.html")
    group.add_argument("--resamples", type=int, default=2000, metavar="N", help="for the bootstrap (default: 2000)")
    group.add_argument("--error", type=float, metavar="SHARE", help="a measurement's relative error, such as 0.1")
    group.add_argument("--group", metavar="COLUMN", help="two values that may bias the sample (default: extinct tips)")
    group.add_argument("--drop", action="append", default=[], metavar="COLUMN=VALUE", help="a group to train without")
    group.add_argument("--confounder", action="append", default=[], metavar="COLUMN", help="such as body size")
    add_running(parser)
