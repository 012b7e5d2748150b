"""The arguments of `phylocause characters`."""

from typing import Any

from phylocause.cli.arguments.shared import (
    add_command,
    add_running,
    add_sheet,
)

_PURPOSE = "Cluster taxa by their characters, test the clusters against one tree, and place a taxon."
_EXAMPLES = """examples:
  phylocause characters matrix.nex --taxon-limit 0.5 --out results
  phylocause characters matrix.tnt --tree dated.nwk --place Archaeopteryx --clade Aves=Gallus,Struthio
  phylocause characters first.nex second.csv --entropy-limit 0.25 --k 6 --json

A cluster is a group of similar taxa. It is no evidence of separate ancestry.
"""
_GROUPS: dict[str, list[tuple[str, Any, str, str]]] = {
    "reading and filtering (by default nothing is removed)": [
        ("--block", int, "N", "which of a NEXUS file's several matrices"),
        ("--without", list, "TAXON", "leave this taxon out"),
        ("--taxon-limit", float, "SHARE", "the largest share of a taxon's cells that may be missing"),
        ("--character-limit", float, "RATIO", "the most missing cells that a character may have for each scored one"),
        ("--entropy-limit", float, "VALUE", "a character's entropy, from 0 to 1, must be above this"),
        ("--relevance", float, "SHARE", "the least share of taxa in which a character must be scored"),
        ("--inapplicable-as-state", bool, "", "count an inapplicable cell as a state, and not as unscored"),
    ],
    "clustering": [
        ("--k", int, "N", "the number of clusters (default: that of the widest mean silhouette)"),
        ("--max-k", int, "N", "the most clusters that are tried (default: 20)"),
        ("--method", str, "NAME", "average (default), complete, single, ward, centroid, median, pam or kmeans"),
        ("--on", str, "INPUT", "proximity_rows (default) or distances"),
        ("--decimals", int, "N", "round the distances first; the paper's have 3"),
    ],
    "testing and placing": [
        ("--tree", str, "FILE", "default: one estimated from the distances"),
        ("--estimate-lengths", bool, "", "fit the tree's branch lengths to the characters"),
        ("--simulations", int, "N", "of the test (default: 1000)"),
        ("--resamples", int, "N", "of the characters (default: 200)"),
        ("--place", list, "TAXON", "find where this taxon attaches"),
        ("--clade", list, "NAME[=TIP,TIP]", "sum a placement over the clade with this label, or that these tips span"),
    ],
}


def add_characters(commands: Any) -> None:
    parser = add_command(commands, "characters", _PURPOSE, _EXAMPLES)
    parser.add_argument("matrices", nargs="+", metavar="MATRIX", help="NEXUS, TNT or a table; several give a network")
    add_sheet(parser)
    for title, flags in _GROUPS.items():
        group = parser.add_argument_group(title)
        for flag, kind, metavar, text in flags:
            if kind is bool:
                group.add_argument(flag, action="store_true", help=text)
            elif kind is list:
                group.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text} (repeat)")
            else:
                group.add_argument(flag, type=kind, metavar=metavar, help=text)
    add_running(parser, has_chains=False)
