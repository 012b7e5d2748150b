"""A small valid file for each of our parsers, the call that reads it, and ways to damage it."""

import json
import re

import phylocause as pc
from phylocause.cli.compare import read_graphs
from phylocause.data.shapes.sliding import read_sliding
from support import ROOT

INPUTS = ROOT / "tests" / "inputs"
POINTS = "0 0\n1.5 0\n1 1\n0 1.25\n"
MARKUP = {"controlPoints": [{"label": f"p{k}", "position": [k, k * k, k % 2]} for k in range(4)]}


def files(pattern):
    return [file.read_bytes() for file in sorted(INPUTS.glob(pattern))]


def trees(path):
    return [(repr(tree), tree.to_newick()) for tree in pc.read_trees(path)]


def table(path):
    return pc.read(INPUTS / "trees" / "plain.nwk", path).traits


def graph(path):
    return pc.graphs.to_dot(pc.dag(path.read_bytes().decode(errors="replace")))


def landmarks(path):
    return pc.read_landmarks(path).to_frame()


def characters(path):
    return pc.read_characters(path).to_frame()


# By the name of the file: its reader, and samples.
PARSERS = {
    "newick.nwk": (trees, files("trees/*.nwk")),
    "trees.nex": (trees, files("trees/*.nex") + files("trees/beast*") + files("trees/mrbayes*")),
    "simmap.tre": (lambda path: pc.read_regimes(path).to_simmap(), files("trees/simmap.tre")),
    "traits.csv": (table, files("tables/*.csv") + files("tables/*.txt")),
    "traits.xlsx": (table, files("tables/*.xlsx")),
    "arrows.txt": (
        graph,
        [
            "a -> b -> c [timing=history]; a <-> d\nm [latent]; 'x y' <- m # note\nb [process=ou, rate_classes=2]",
            'log(y) ~ a * (b + c) + I(a^2) + d:e + f^3; a [order=\'["p", "q"]\', products=\'[["a", "b"]]\']',
        ],
    ),
    "dagitty.txt": (graph, ['dag {\nbb="0,0,1,1"\nx [exposure,pos="1,2"]\nu [latent]\nx -> {m y}\nu -> y\nm <-> y\n}']),
    "graph.dot": (
        graph,
        [
            'strict digraph "g" {\nnode [shape=box]; /* c */ a:n -> b [dir=both, label=<<b>x</b>>];\n'
            'covary="[[\\"a\\", \\"e\\"]]"; subgraph s { c; d [trials=4] } -> e // note\n}'
        ],
    ),
    "graphs.txt": (lambda path: read_graphs(str(path)), ["# two\none: x -> y\n  y -> z\ntwo: dag {\n x -> z\n}\n"]),
    "points.tps": (
        landmarks,
        [
            "".join(f"LM=4\n{POINTS}CURVES=1\nPOINTS=4\n{POINTS}IMAGE=a.jpg\nID=s{k}\nSCALE=0.5\n" for k in (1, 2)),
            "LM3=4\n0 0 0\n1 0 0\n0 1 0\n0 0 1\nOUTLINES=1\nPOINTS=1\n1 1 1\nCOMMENT=c\n",
        ],
    ),
    "points.nts": (
        landmarks,
        [f'"note\n1 2L 8 1 -999 dim=2\na b\n{POINTS * 2}', f"1 2B 8 0\na {POINTS}b {POINTS}", f"1 4 2 0\n{POINTS}"],
    ),
    "morphologika.txt": (
        landmarks,
        [
            "[individuals]\n2\n[landmarks]\n4\n[dimensions]\n2\n[names]\na\nb\n[labels]\nsex age\n[labelvalues]\n"
            f"f 1\nm 2\n[groups]\ng 1 h 1\n[wireframe]\n1 2\n2 3\n[rawpoints]\n'a\n{POINTS}'b\n{POINTS}"
        ],
    ),
    "slicer.fcsv": (
        landmarks,
        [
            "# Markups fiducial file version = 4.11\n# CoordinateSystem = LPS\n# columns = id,x,y,z,label\n"
            + "".join(f"{k},{k},{k * k},{k % 2},p{k}\n" for k in range(4))
        ],
    ),
    "slicer.mrk.json": (landmarks, [json.dumps({"markups": [MARKUP, MARKUP | {"type": "Curve"}]})]),
    "points.csv": (
        landmarks,
        [
            "id,sex,x1,y1,x2,y2,x3,y3\na,f,0,0,1,0,1.5,1\nb,m,0,0,2,0,1,1\n",
            "specimen,landmark,x,y\n" + "".join(f"{s},{k},{k},{k * k}\n" for s in "ab" for k in (1, 2, 3)),
        ],
    ),
    "sliders.csv": (
        lambda path: read_sliding(None, path, None, (2, 9, 2)),
        ['"",before,slide,after\n1,1,2,3\n2,2,3,4\n', '"note\n1 2 3 0\n1 2 3\n2 3 4\n'],
    ),
    "synonyms.csv": (
        lambda path: pc.read(INPUTS / "trees" / "plain.nwk", INPUTS / "tables" / "misspelt_names.csv", synonyms=path),
        ["name,tip\nVelora minima,Velora_minuta\nT. obscura,Tarnix_obscura\n"],
    ),
    "matrix.nex": (
        characters,
        [
            "#NEXUS\nbegin taxa; title t; taxlabels a 'b c' d; end;\n"
            "begin characters; link taxa=t; dimensions nchar=4;\n"
            'format symbols="0~2" missing=? gap=- matchchar=. equate="X=(01)" interleave;\n'
            "charstatelabels 1 tail / no yes, 2 'fin';\n"
            "matrix\na 01\n'b c' .X\nd {12}-\n\na 1?\n'b c' 20\nd 01\n;\nend;",
            "#NEXUS\nbegin data; dimensions ntax=2 nchar=3; format datatype=dna transpose nolabels;\n"
            "taxlabels a b; matrix\nAC\nGT\nRN\n; end;",
        ],
    ),
    "matrix.tnt": (
        characters,
        ["nstates 8;\nxread 'title'\n4 3\n&[num]\na 01\nb [01]?\nc 1-\n&[num]\na 11\nb 20\n;\ncnames {0 tail no yes;;"],
    ),
    "matrix.csv": (characters, ["taxon,c1,c2,c3\na,0,1,?\nb,0&1,-,2\nc,1,{01},0\n", "a 01?1\nb 1(01)10\nc 0011\n"]),
}
PIECES = [
    *"()[]{}<>,;:'\"`=~*^+-#&|/\\?.@ \t\r\n\0\x01\x1c\x85\ufeff\u2028\N{SUPERSCRIPT TWO}\N{ARABIC-INDIC DIGIT THREE}ß",
    *["", "0", "1", "-1", "999999999", "9" * 30, "9" * 5000, "1e999", "1e308", "nan", "inf", "NA", "null", "[]", "{}"],
    *["->", "<->", "[" * 1200, "(" * 1200, "x" * 140_000],
]


def samples(name):
    return [sample if isinstance(sample, bytes) else sample.encode() for sample in PARSERS[name][1]]


def damaged(content, random):
    """With up to three words, marks or runs of them replaced, repeated, moved or cut off."""
    words = re.findall(rb"[\w.]+|[\s\S]", content)
    for _ in range(random.choice([1, 1, 2, 3])):
        start = random.randrange(len(words) + 1)
        stop = start + random.choice([0, 1, 1, 1, 1, 2, 5, 20, len(words)])
        other = random.randrange(len(words) + 1)
        piece, moved = [random.choice(PIECES).encode()], words[other : other + random.choice([1, 1, 8])]
        words[start:stop] = random.choice(
            [piece, piece, piece, moved, [], words[start:stop] * 2, [random.randbytes(1)]]
        )
    return b"".join(words)
