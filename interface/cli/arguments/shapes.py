"""The arguments of `phylocause shapes`."""

from typing import Any

from phylocause.cli.arguments.shared import (
    add_command,
    add_matching,
    add_running,
    add_sheet,
)

ANALYSES = (
    "regression",
    "linearity",
    "mancova",
    "allometry",
    "manova",
    "cva",
    "classify",
    "novelty",
    "trial",
    "stress",
    "select",
    "kmult",
    "pgls",
    "fit",
)
_EXAMPLES = """examples:
  phylocause shapes --example --group species
  phylocause shapes skulls.tps --table specimens.csv --group species --run allometry --run stress
  phylocause shapes markups/ --table specimens.csv --group species --new fossil.mrk.json
  phylocause shapes skulls.tps --table specimens.csv --tree tree.nex --graph "shape ~ log(size) + diet"

Without --run: regression and linearity, or with --group mancova, manova, cva and classify; novelty for any specimen
without a group; with --tree kmult, and with --graph its fit.
"""


def add_shapes(commands: Any) -> None:
    parser = add_command(commands, "shapes", "Align landmarks, and analyse or classify their shapes.", _EXAMPLES)
    parser.add_argument(
        "files", nargs="*", metavar="LANDMARKS", help="TPS, NTS, Morphologika, Slicer or table files, or a folder"
    )
    parser.add_argument(
        "--run", action="append", choices=ANALYSES, metavar="NAME", help=f"any of {', '.join(ANALYSES)} (repeat)"
    )
    for flag, metavar, text in (
        ("--table", "FILE", "columns for each specimen, matched by name"),
        ("--group", "COLUMN", "the groups to compare and to classify"),
        ("--new", "LANDMARKS", "specimens to classify, and to check for novelty"),
        ("--tree", "FILE", "a tree whose tips the specimens or one of their columns name"),
        ("--traits", "FILE", "with --tree, a table with a row for each species"),
        ("--graph", "GRAPH", 'with --tree, such as "diet -> shape"'),
        ("--formula", "TERMS", 'for regression and pgls (default: "log(size)")'),
        ("--slide", "HOW", "slide the points of curves, by bending_energy or procrustes"),
        ("--sliders", "FILE", "a table of three columns: before, slider, after"),
        ("--standardize", "SIZE", "compare groups at this centroid size, or at each one's smallest, mean or largest"),
        ("--panel", "NAMES", "classifiers: all (default), quick, or names between commas"),
    ):
        parser.add_argument(flag, metavar=metavar, help=text)
    for flag, text in (
        ("--dimensions", "2 or 3, for a file that does not say"),
        ("--pcs", "principal components for Wilks's lambda and CVA (default: all, given enough specimens)"),
        ("--permutations", "default: 999"),
    ):
        parser.add_argument(flag, type=int, metavar="N", help=text)
    for flag, text in (
        ("--example", "the bundled ape skulls, in place of the files"),
        ("--reflect", "flip specimens that are mirror images of the rest"),
        ("--no-recenter", "slide as geomorph does, without centring and scaling again"),
        ("--save", "also save each result, for pc.load"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
    add_sheet(parser)
    add_matching(parser.add_argument_group("with --tree"))
    add_running(parser)
