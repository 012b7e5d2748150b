import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import phylocause as pc
from phylocause.cli.main import main
from shape_cases import invented, labelled
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
HOSTILE = ["<script>$a", "=1+1", "c$"]
FEW = {"permutations": 19, "seed": 1}


def skulls():
    points = invented(18, 5) * np.linspace(1, 2, 18)[:, None, None]
    points[5, 1] = np.nan
    return pc.procrustes(labelled(points, group=[None, *(HOSTILE * 6)[1:]]), sliders=[[1, 2, 3]], slide="procrustes")


def species():
    return pc.shapes.simulate(pc.simulate.yule(12, seed=1), effect=1, seed=1)


ANALYSES = {
    "overview": lambda: pc.shapes.overview(skulls(), "group"),
    "regression": lambda: pc.shapes.regression(skulls(), "group + size", **FEW),
    "linearity": lambda: pc.shapes.linearity(skulls(), **FEW),
    "mancova": lambda: pc.shapes.mancova(skulls(), "group", **FEW),
    "manova": lambda: pc.shapes.manova(skulls(), "group", **FEW),
    "cva": lambda: pc.shapes.cva(skulls(), "group"),
    "allometry": lambda: pc.shapes.allometry(skulls(), "group", seed=1),
    "classify": lambda: pc.shapes.classify(skulls(), "group", panel="lda_2", seed=1),
    "novelty": lambda: pc.shapes.novelty(skulls(), "group", seed=1),
    "trial": lambda: pc.shapes.novelty_trial(skulls(), "group", detectors="one_class_svm", seed=1),
    "stress": lambda: pc.shapes.stress(skulls(), "group", panel="lda_2", seed=1),
    "select": lambda: pc.shapes.select_landmarks(
        skulls(), "group", classifier="lda_2", population=2, generations=2, seed=1
    ),
    "kmult": lambda: pc.shapes.kmult(species(), **FEW),
    "pgls": lambda: pc.shapes.pgls(species(), "x", **FEW),
    "fit": lambda: pc.Model("x -> shape", species()).fit(seed=1, chains=2),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_a_saved_result_is_the_same_and_can_be_drawn(name, tmp_path):
    result = ANALYSES[name]()
    loaded = pc.load(result.save(tmp_path / "saved.nc"))
    assert type(loaded) is type(result) and loaded.summary() == result.summary()
    for key, table in result.tables().items():
        pd.testing.assert_frame_equal(loaded.tables()[key], table, check_dtype=False, check_index_type=False)
    assert "<script" not in loaded._repr_html_()
    assert all(loaded._draw(path, Figure).axes for path, _ in loaded._figures().values())


def test_a_file_of_the_first_format_still_loads():
    fit = pc.load(ROOT / "tests" / "saved" / "shapes_1.nc")
    assert fit.effects()["verdict"].item() == "replicated" and fit.vectors()["x -> shape"].shape == (8, 2)


def test_a_grid_follows_a_shear():
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
    lines = pc.shapes.plot_grid(square, square @ [[1, 0], [0.25, 1]], magnify=2).axes[0].collections[0].get_segments()
    across, up = lines[0][-1] - lines[0][0]
    assert across / up == pytest.approx(0.5)
    plt.close("all")


def test_the_command(tmp_path, capsys):
    landmarks = skulls().landmarks
    files = [
        pc.write_landmarks(landmarks, tmp_path / "aligned.tps"),
        "--table",
        tmp_path / "groups.csv",
        "--group",
        "group",
    ]
    landmarks.table.to_csv(tmp_path / "groups.csv")
    command = ["shapes", *map(str, files), "--run", "cva", "--json", "--seed", "1", "--out"]
    assert main([*command, str(tmp_path / "out")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["summaries"]["cva"] in pc.shapes.cva(pc.procrustes(landmarks), "group").summary()
    assert "<script" not in (tmp_path / "out" / "report.html").read_text()
    assert "'=1+1" in (tmp_path / "out" / "cva_confusion.csv").read_text()
    assert main([*command, str(tmp_path)]) == 2 and "would replace" in capsys.readouterr().err
    assert main(["shapes", "--example", "--run", "kmult"]) == 2 and "needs --tree" in capsys.readouterr().err


def test_a_graph_with_a_shape_is_not_compared():
    with pytest.raises(pc.InputError, match="has a shape"):
        pc.compare({"with": pc.Model("x -> shape", species()), "without": pc.Model("x; shape", species())})
