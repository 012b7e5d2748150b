"""The arguments of `phylocause check`, `fit`, `regimes` and `correlate`."""

import argparse
from typing import Any

from phylocause.cli.arguments.shared import (
    DISCRETE_FLAGS,
    GRAPH,
    add_command,
    add_model,
    add_repeated,
    add_running,
    add_study,
)

_CHECK_EXAMPLES = """examples:
  phylocause check tree.nex
  phylocause check tree.nex traits.csv --json
  phylocause check tree.treefile traits.csv "x -> y" --root midpoint
"""
FIT_EXAMPLES = """examples:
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


def add_check(commands: Any) -> None:
    parser = add_command(
        commands, "check", "Say what was read from the files, and whether it can be fitted.", _CHECK_EXAMPLES
    )
    add_study(parser, *GRAPH)
    add_model(parser)


def add_fit(commands: Any) -> None:
    purpose = "Fit a causal graph, and write a report with a verdict for each arrow."
    parser = add_command(commands, "fit", purpose, FIT_EXAMPLES)
    add_study(parser, *GRAPH)
    add_model(parser)
    _add_checks(parser)
    add_running(parser)


def add_regimes(commands: Any) -> None:
    purpose = "Weigh adaptive hypotheses against free shifts of a trait's optimum."
    parser = add_command(commands, "regimes", purpose, _REGIMES_EXAMPLES)
    add_study(parser, "TRAIT", "a continuous column")
    group = parser.add_argument_group("model")
    add_repeated(
        group,
        ("--hypothesis", "[NAME=]SOURCE", "a discrete column, or a SIMMAP file; repeat for several"),
        ("--covariate", "COLUMN", "a continuous trait that acts at the tips; repeat for several"),
        ("--prior", "KEY=DISTRIBUTION", 'such as "alpha=HalfCauchy(0.1)" or "n_events=Poisson(0.5, upper=10)"'),
    )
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
    _add_checks(parser)
    add_running(parser)


def add_correlate(commands: Any) -> None:
    purpose = "Test whether two discrete traits change together, or coincided once."
    parser = add_command(commands, "correlate", purpose, _CORRELATE_EXAMPLES)
    add_study(parser, "X", "a discrete column")
    parser.add_argument("second", nargs="?", metavar="Y", help="another")
    group = parser.add_argument_group("model (each may be repeated)")
    add_repeated(group, *DISCRETE_FLAGS, ("--prior", "rate=DISTRIBUTION", 'such as "rate=Exponential(100)"'))
    add_running(parser)


def _add_checks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="check the fit too, and write checks.html")
