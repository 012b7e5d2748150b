import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phylocause as pc
from shape_cases import invented, labelled

POINTS = np.array([[[1.5, 2], [4, 2.25], [4, 6], [1, 7]], [[2, 3], [5.5, 3], [6, 8], [2, 9.75]]])
ROWS = ["\n".join(f"{x:g} {y:g}" for x, y in specimen) for specimen in POINTS]
TPS = f"LM=4\n{ROWS[0]}\nID=a\nLM=4\n{ROWS[1]}\nID=b\n"
NTS = f'"a comment\n1 2L 8 0 dim=2\na b\n{ROWS[0]}\n{ROWS[1]}\n'
MORPHOLOGIKA = (
    f"[individuals]\n2\n[landmarks]\n4\n[dimensions]\n2\n[names]\na\nb\n[rawpoints]\n'a\n{ROWS[0]}\n'b\n{ROWS[1]}\n"
)
WIDE = "id,x1,y1,x2,y2,x3,y3,x4,y4\n" + "".join(
    f"{n},{','.join(rows.split())}\n" for n, rows in zip("ab", ROWS, strict=True)
)
LONG = "specimen,landmark,x,y\n" + "".join(
    f"{name},{at + 1},{points[at, 0]},{points[at, 1]}\n"
    for name, points in zip("ab", POINTS, strict=True)
    for at in (3, 0, 1, 2)
)


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="file.txt", **options):
        (tmp_path / name).write_text(text, newline="")
        return pc.read_landmarks(tmp_path / name, **options)

    return from_text


@pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
@pytest.mark.parametrize(
    "text",
    [
        TPS,
        TPS.lower().replace("\n", "\r\n").replace("=", " = "),
        "\ufeffA title\n\n" + TPS.replace(".", ",").replace("\n", "\n\n"),
        TPS.replace(" ", ", "),
        TPS.replace("ID=", "IMAGE=C:\\photos\\").replace("a\n", "a.jpg\n").replace("b\n", "b.jpg\n"),
        NTS,
        f"1 2B 8 0 DIM=2\na {ROWS[0]}\nb {ROWS[1]}\n",
        MORPHOLOGIKA,
        MORPHOLOGIKA.replace("[names]\na\nb\n", ""),
        WIDE,
        WIDE.replace(",", ";").replace(".", ","),
        WIDE.replace("x", "X.").replace("y", "Y.").replace(",", "\t"),
        WIDE.replace("y4\n", "y4\n,mm,mm,mm,mm,mm,mm,mm,mm\n"),
        WIDE + "Total,1,2,3,4,5,6,7,8\n",
        LONG,
        WIDE.replace("x1,y1,x2,y2,x3,y3,x4,y4", "nasion_x,nasion_y,P4_x,P4_y,inionX,inionY,M1_x,M1_y"),
        WIDE.replace("x1,y1,x2,y2,x3,y3,x4,y4", "x,y,x.1,y.1,x.2,y.2,x.3,y.3"),
        WIDE.replace("id,", "id,X,Y,utm_x,utm_y,").replace("a,", "a,5,6,7,8,").replace("b,", "b,6,7,8,9,"),
        WIDE.replace("x1,y1", "x1 (mm),y1 (mm)"),
        LONG.replace("specimen", "photo"),
        "".join(f"{row or 'id'},{line}\n" for row, line in enumerate(LONG.splitlines())),
        f"1 2L 8 0 dim=2\na\nb\n{ROWS[0]}\n{ROWS[1]}\n".replace(ROWS[0], ",".join(ROWS[0].split())),
    ],
)
def test_every_spelling_gives_the_same_specimens(read, text):
    landmarks = read(text)
    assert landmarks.names == ["a", "b"]
    np.testing.assert_array_equal(landmarks.coordinates, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TPS.replace("LM=4\n2 3\n", "LM=3\n"), "'a' has 4 points, but 'b' has 3|'b' has 3 points, but 'a' has 4"),
        (TPS[: TPS.index("6 8")], "specimen number 2 announces 4 points.*has 2.*cut short"),
        (TPS.replace("6 8", "6"), "specimen 'b' has too few coordinates for point 3"),
        (TPS.replace("6 8", "6 eight"), "specimen 'b' has 'eight'"),
        ("ID=a\n" + TPS.replace("ID=b\n", "").replace("\nID=a", "\nID=b"), "ID= before the first LM="),
        (TPS.replace("ID=a\nLM=4", "ID=a"), "points after 'ID=a'"),
        (NTS[:-8], "within specimen 'b'.*cut short"),
        (MORPHOLOGIKA[:-8].replace("'b\n", ""), "within specimen 'b'"),
        (MORPHOLOGIKA.replace("4 6\n", ""), "'a' has 3"),
        (WIDE.replace("5.5", "5mm"), "'x2' of specimen 'b'"),
        (WIDE[:-8], "'b'.*cut short"),
        (LONG[: LONG.rindex("b")], "'b' has 3"),
        (LONG.replace("b,4", "b,5"), "'b' has other points"),
        ("name,mass\na,1\nb,2\n", "not coordinates"),
        ("v1,v2,v3,v4,v5,v6\n1,2,3,4,5,6\n", "dimensions="),
    ],
)
def test_faults_name_the_specimen(read, text, message):
    with pytest.raises(pc.InputError, match=message):
        read(text)


def test_a_specimen_without_the_scale_has_no_size(read, tmp_path):
    with pytest.warns(pc.InputWarning, match="SCALE is missing.*'b'"):
        landmarks = read(TPS.replace("ID=a", "ID=a\nSCALE=0,5"))
    np.testing.assert_array_equal(landmarks.coordinates[0], POINTS[0] / 2)
    assert np.isnan(pc.procrustes(landmarks).centroid_size).tolist() == [False, True]
    for name, message in (("again.tps", "SCALE is missing.*'b'"), ("again.csv", "'scale' was not applied")):
        with pytest.warns(pc.InputWarning, match=message):
            assert pc.read_landmarks(pc.write_landmarks(landmarks, tmp_path / name)).unscaled == ("b",)


@pytest.mark.parametrize("code", ["999", "-999", "9999.99"])
def test_nines_are_missing(read, code):
    with pytest.warns(pc.InputWarning, match=f"at {code} were read as missing, in 'b'"):
        assert np.isnan(read(TPS.replace("6 8", f"{code} {code}")).coordinates[1, 2]).all()


@pytest.mark.parametrize(("header", "labels"), [("", "1234"), ("Name x y\n", "pqrs")])
def test_a_file_of_one_specimen_may_label_its_points(read, header, labels):
    text = header + "\n".join(map(" ".join, zip(labels, ROWS[0].splitlines(), strict=True)))
    np.testing.assert_array_equal(read(text.replace(" ", "\t")).coordinates, POINTS[:1])


def test_minus_one_is_missing_unless_it_may_be_real(read):
    with pytest.warns(pc.InputWarning, match="-1 were read as missing, in 'b'"):
        points = read(TPS.replace("6 8", "-1 -1").replace("ID=", "SCALE=2\nID=")).coordinates
    assert np.argwhere(np.isnan(points)).tolist() == [[1, 2, 0], [1, 2, 1]]
    with pytest.warns(pc.InputWarning, match="taken as real"):
        assert read("LM=3\n-1 -1\n1 -1\n0 2\n").coordinates[0, 0].tolist() == [-1, -1]


def test_curves_become_sliders_and_survive_writing(read, tmp_path):
    landmarks = read(f"LM=4\n{ROWS[0]}\nCURVES=2\nPOINTS=4\n{ROWS[1]}\nPOINTS=3\n0 0\n1 1\n2 0\nID=a\n")
    assert landmarks.sliders.tolist() == [[5, 6, 7], [6, 7, 8], [9, 10, 11]]
    again = pc.read_landmarks(pc.write_landmarks(landmarks, tmp_path / "again.tps"))
    assert again.sliders.tolist() == landmarks.sliders.tolist()


def test_a_folder_of_slicer_files(tmp_path):
    points = invented(3, 4)
    for name, own, order in (("skull10", points[2], [0, 1, 2, 3]), ("skull2", points[1], [2, 0, 1, 3])):
        placed = [{"label": f"p{at}", "position": (1000 * own[at]).tolist()} for at in order]
        placed[-1]["positionStatus"] = "missing" if name == "skull10" else "defined"
        unit = "um" if name == "skull10" else ["um", "UCUM", "micrometer"]
        markups = {"markups": [{"type": "Fiducial", "coordinateUnits": unit, "controlPoints": placed}]}
        (tmp_path / f"{name}.mrk.json").write_text(json.dumps(markups))
    rows = [f"n{at},{x},{y},{z},0,0,0,1,1,1,0,p{at},," for at, (x, y, z) in enumerate(points[0])]
    (tmp_path / "skull1.fcsv").write_text("\n".join(["# Markups fiducial file version = 4.11", *rows]))
    with pytest.warns(pc.InputWarning, match="'skull2' were put in the order"):
        landmarks = pc.read_landmarks(tmp_path)
    assert landmarks.names == ["skull1", "skull2", "skull10"]
    points[2, 3] = np.nan
    np.testing.assert_allclose(landmarks.coordinates, points)


def test_a_table_is_matched_by_name_or_image(read):
    text = TPS.replace("ID=a", "IMAGE=left.jpg\nID=0").replace("ID=b", "IMAGE=right.jpg\nID=1")
    table = pd.DataFrame({"count": [0, 1], "photo": ["right", "left"], "sex": ["f", "m"]})
    assert read(text, table=table).table["sex"].tolist() == ["m", "f"]
    with pytest.raises(pc.InputError, match="No column"):
        read(TPS, table=table)
    with pytest.raises(pc.InputError, match="match only some"):
        read(text, table=pd.DataFrame({"number": [1, 2], "sex": ["f", "m"]}))


def test_slicers_own_table(read):
    assert read("label,l,p,s,defined\nA,1,2,3,1\nB,4,5,6,1\n").coordinates.tolist() == [[[1, 2, 3], [4, 5, 6]]]


def test_written_shapes_keep_their_sizes(tmp_path):
    shapes = pc.procrustes(invented())
    again = pc.procrustes(pc.write_landmarks(shapes, tmp_path / "aligned.csv"))
    np.testing.assert_allclose(again.centroid_size, shapes.centroid_size)


@given(
    st.integers(1, 4), st.integers(4, 7), st.sampled_from([2, 3]), st.sampled_from(["tps", "csv"]), st.integers(0, 99)
)
def test_what_is_written_reads_back_exactly(tmp_path_factory, n, p, k, ending, seed):
    points = invented(n, p, k, seed) * 10.0 ** (seed % 9 - 4)
    points[-1, seed % p] = np.nan
    again = pc.read_landmarks(pc.write_landmarks(labelled(points), tmp_path_factory.mktemp("written") / f"a.{ending}"))
    np.testing.assert_array_equal(again.coordinates, points)
    assert again.names == labelled(points).names
