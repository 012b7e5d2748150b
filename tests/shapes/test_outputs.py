import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import phylocause as pc
from phylocause.cli.main import main
from shape_cases import ANALYSES, skulls, species
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")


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
    fit = pc.load(ROOT / "tests" / "saved" / "shapes_fit_1.nc")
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
