"""The arguments of `phylocause graph`."""

from typing import Any

from phylocause.cli.arguments.shared import (
    add_command,
)

_PURPOSE = "Ask what a causal graph implies and which analysis it calls for, with no data."
_EXAMPLES = """examples:
  phylocause graph "diet -> size -> range; diet -> range" --exposure size --outcome range
  phylocause graph "B -> M -> N; B -> N; M [latent]" --exposure B --outcome N --inherited B --json
  phylocause graph "a -> b -> c" --compare "a <- b -> c" --write chain.dot
  phylocause graph "x -> y [timing=history]" --unroll --event a,b --draw unrolled.png
"""


def add_graph(commands: Any) -> None:
    parser = add_command(commands, "graph", _PURPOSE, _EXAMPLES)
    parser.add_argument("graph", metavar="GRAPH", help="arrows, formulas, dagitty text or DOT, or a file of them")
    parser.add_argument("--compare", metavar="GRAPH", help="say whether this graph is Markov equivalent")
    parser.add_argument("--limit", type=int, metavar="N", help="raise or lower the most answers in any one list")

    group = parser.add_argument_group("one effect")
    group.add_argument("--exposure", metavar="TRAIT", help="default: the node marked [exposure]")
    group.add_argument("--outcome", metavar="TRAIT", help="default: the node marked [outcome]")
    group.add_argument("--effect", choices=("total", "direct"), help="default: total")
    group.add_argument("--given", action="append", metavar="TRAIT", help="known when listing open paths (repeat)")
    group.add_argument(
        "--inherited",
        action="append",
        metavar="TRAIT",
        help="passed down in its own right (repeat; default: all but those marked [process=iid])",
    )

    group = parser.add_argument_group("files")
    group.add_argument("--draw", metavar="FILE", help="a drawing: .png, .svg or .pdf")
    group.add_argument("--write", metavar="FILE", help="DOT for .dot or .gv, and otherwise dagitty text")
    group.add_argument(
        "--unroll",
        nargs="?",
        const=True,
        metavar="TREE",
        help="draw or write the graph laid over a tree, from a file or Newick text (default: species a, b, c and d)",
    )
    group.add_argument("--event", action="append", metavar="TIP[,TIP]", help="with an event above this clade (repeat)")
