"""Names that a browser, a spreadsheet or matplotlib would run stay text in all that the commands write."""

import base64
import csv
import html
import re
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import phylocause as pc
from phylocause.cli.main import NOT_CONVERGED, OK, main
from shape_cases import invented, labelled

pytestmark = pytest.mark.filterwarnings("ignore")
# As mathematics, it would stop the drawing of any figure.
ODD = "=<img>$\\q$\"'名ش"


def odd(names):
    return [f"{ODD}{name}" for name in names]


def renamed(tree):
    return pc.Tree(tree.parent, tree.length, [label and ODD + label for label in tree.labels])


def run(folder, *words):
    assert main([*map(str, words), "--seed", "1", "--cores", "1", "--out", str(folder / "out")]) in (OK, NOT_CONVERGED)
    pages, tables = (list((folder / "out").rglob(pattern)) for pattern in ("*.html", "*.csv"))
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    assert "<img>" not in text and ODD in html.unescape(text)
    pictures = [ElementTree.fromstring(base64.b64decode(code)) for code in re.findall('xml;base64,([^"]*)', text)]
    assert any(ODD in "".join(picture.itertext()) for picture in pictures)
    assert not any(part.tag.endswith("img") for picture in pictures for part in picture.iter())
    cells = {cell for table in tables for row in csv.reader(table.read_text("utf-8-sig").splitlines()) for cell in row}
    assert any(cell.startswith(f"'{ODD}") for cell in cells) and not any(cell.startswith("=") for cell in cells)


def write(folder, tree, traits):
    (folder / "tree.nwk").write_text(renamed(tree).to_newick(), encoding="utf-8")
    traits.set_axis(odd(traits.index)).rename_axis("species").to_csv(folder / "traits.csv")
    return folder / "tree.nwk", folder / "traits.csv"


@pytest.mark.parametrize("options", [["--draws", 40], ["--method", "pfda", "--audit", "--resamples", 100]])
def test_classifiers(tmp_path, options):
    study = pc.simulate.classes(24, seed=1)
    traits = study.traits[["label", "x1", "x2"]]
    traits["label"] = traits["label"].map(lambda label: ODD + label, na_action="ignore")
    files = write(tmp_path, study.tree, traits.set_axis(odd(traits), axis=1))
    run(tmp_path, "classify", *files, *odd(traits), *options)


def test_shapes(tmp_path):
    landmarks = labelled(invented(18, 5) * np.linspace(1, 2, 18)[:, None, None], **{ODD: [None, *odd("ab" * 9)[1:]]})
    frame = landmarks.to_frame()
    frame.set_axis(odd(frame.index)).rename_axis("specimen").to_csv(tmp_path / "points.csv")
    run(tmp_path, "shapes", tmp_path / "points.csv", "--group", ODD, "--panel", "lda_2", "--permutations", 19)
    assert pc.read_landmarks(tmp_path / "out" / "aligned.tps").names == odd(frame.index)


def test_characters(tmp_path):
    tree = pc.simulate.yule(8, seed=1)
    frame = pc.simulate.characters(tree, 30, seed=1).to_frame()
    tree_file, matrix = write(tmp_path, tree, frame.set_axis(odd(frame), axis=1))
    options = ["--tree", tree_file, "--place", ODD + tree.tips[0], "--simulations", 19, "--resamples", 20]
    run(tmp_path, "characters", matrix, *options)
    network = pc.cluster_network([pc.load(tmp_path / "out" / "fit.nc")] * 2)
    pc.plot_cluster_network(network).savefig(tmp_path / "network.svg")
    assert set(nx.parse_graphml("".join(nx.generate_graphml(network)))) == set(odd(tree.tips))


def test_comparisons(tmp_path):
    tree, (x, y) = pc.simulate.yule(12, seed=1), odd("xy")
    files = write(tmp_path, tree, pd.DataFrame(np.random.default_rng(1).normal(size=(12, 2)), tree.tips, [x, y]))
    (tmp_path / "graphs.txt").write_text(f"{ODD}a: `{x}` -> `{y}`\n{ODD}b: `{x}`; `{y}`\n", encoding="utf-8")
    run(tmp_path, "compare", *files, tmp_path / "graphs.txt", "--events", "no", "--draws", 100, "--max-refits", 0)
