"""Tables as people save and type them."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phylocause.data import files
from phylocause.data.cells import read_columns
from phylocause.data.study import read
from phylocause.graphs.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.graphs.errors.InputWarning")
TREE = "((Aa_x:1,Bb_y:1):1,Cc_é:2);"
CLEAN = "species,mass,limb\nAa_x,12.5,3\nBb_y,1230.5,4.25\nCc_é,88,-5\n"
BODY = CLEAN.partition("\n")[2]
ROWS = [["species", "mass", "limb"], ["Aa_x", 12.5, 3], ["Bb_y", 1230.5, 4.25], ["Cc_é", 88, -5]]


@pytest.fixture
def load(tmp_path):
    def load(content, tree=TREE, **options):
        (tmp_path / "tree.nwk").write_text(tree, encoding="utf-8")
        if isinstance(content, openpyxl.Workbook):
            content.save(tmp_path / "traits")
        else:
            (tmp_path / "traits").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "tree.nwk", tmp_path / "traits", **options)

    return load


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def assert_clean(study):
    assert study.numbers("mass").tolist() == [12.5, 1230.5, 88]
    assert study.numbers("limb").tolist() == [3, 4.25, -5]


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "aligned names with spaces": CLEAN.replace(",", "    ").replace("_", " "),
    "semicolons and grouping": CLEAN.replace(",", ";").replace(".", ",").replace("1230", "1.230"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted thousands": CLEAN.replace("1230.5", '"1,230.5"'),
    "narrow space thousands": CLEAN.replace("1230.5", "1\u202f230.5"),
    "swiss thousands": CLEAN.replace("1230.5", "1'230.5"),
    "typeset digits": CLEAN.replace("-5", "\u2212\uff15"),
    "padding": CLEAN.replace(",", " , "),
    "capitals": "SPECIES,Mass,LIMB\n" + BODY,
    "commented header": "#" + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "trailing separators": "species,mass,limb\n" + BODY.replace("\n", ",\n"),
    "row names without header": "mass\tlimb\n" + BODY.replace(",", "\t"),
    "numbered rows without header": "taxon mass limb\n1 Aa_x 12.5 3\n2 Bb_y 1230.5 4.25\n3 Cc_é 88 -5",
    "repeated column": "species,mass,limb,mass\nAa_x,12.5,3,12.5\nBb_y,1230.5,4.25,1230.5\nCc_é,88,-5,88",
    "line break in a cell": 'species,mass,limb,note\nAa_x,12.5,3,"one,\ntwo"\nBb_y,1230.5,4.25,\nCc_é,88,-5,',
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
}
NOTED = {
    "title": ("Table 1\n\n" + CLEAN, "line 3"),
    "title with commas": ("Traits, by sex, 2020\n" + CLEAN, "line 2"),
    "title over row names": ("Table 1,,\n,mass,limb\n" + BODY, "line 2"),
    "units": ("species,mass,limb\n,g,cm\n" + BODY, "without a species name"),
    "footer": (CLEAN + "Mean,443.7,n=3\nSources: a, b, c, d\n", "'Mean'"),
    "first row not in tree": (",mass,limb\nZz_z,1,2\n" + BODY, "'Zz_z'"),
    "genus column": ("Genus,species,mass,limb\n" + BODY.replace("_", ","), "joining"),
    "short rows": ("species,mass,limb,note\n" + BODY, "line 2, 3, 4"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_result_and_nothing_to_note(load, name):
    study = load(SAME[name])
    assert_clean(study)
    assert study.notes == ()


@pytest.mark.parametrize("name", NOTED)
def test_same_result_with_a_note(load, name):
    content, note = NOTED[name]
    study = load(content)
    assert_clean(study)
    assert note in " ".join(study.notes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("species,mass\n", "no rows"),
        (BODY, "no header"),
        (TREE, "looks like a tree"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"PK\x03\x04 cut short", "workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "incomplete gzip"),
        ("species,Aa_x,Bb_y,Cc_é\nmass,1,2,3\n", "Transpose"),
        (CLEAN.replace("limb", "mass"), "two different columns are headed 'mass'"),
        (CLEAN.replace("1230.5", "1,230.5"), "Line 3 .* 4 cells"),
        ("species,mass\nAa_x,12,5\nBb_y,1,5\nCc_é,8,25\n", "Line 2 .* 3 cells"),
        ("critter,mass\nAa_x,12,5\nBb_y,1,5\nCc_é,8,25\n", "Line 2 .* 3 cells"),
        ("species mass limb\nAa_x 12.5 3\nBb_y 4.25\nCc_é 88 5\n", "Line 3 .* Write NA"),
        (CLEAN.replace("12.5", '"12.5'), "quote on line 2"),
        (CLEAN.replace("_", "."), "Did you mean|matched by name"),
    ],
)
def test_faults_are_named(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


@pytest.mark.parametrize(
    ("cells", "others", "expected"),
    [
        ("1,230 5 7", "0,5 2 3", 1.23),
        ("1,230 5 7", "0.5 2 3", 1230),
        ("1,230 5,5 7", "0.5 2 3", 1.23),
        ("1,230 1,000,000 7", "1 2 3", 1230),
        ("1.230 5,5 7", "1 2 3", 1230),
        ("1.230 5 7", "1 2 3", 1.23),
        ("1,230 5 7", "1 2 3", None),
        ("1.230 5 7", "0,5 2 3", None),
        ("0,1 0 1", "1 2 3", None),
    ],
)
def test_decimal_mark(load, cells, others, expected):
    rows = zip(["Aa_x", "Bb_y", "Cc_é"], cells.split(), others.split(), strict=True)
    text = "species\tx\ty\n" + "\n".join(map("\t".join, rows))
    if expected:
        assert load(text).numbers("x")[0] == expected
        return
    for study in (load(text), load(text).subset(species="Aa_x")):
        with pytest.raises(InputError, match=f"'{cells.split()[0]}' of 'Aa_x'.*decimal="):
            study.numbers("x")
    assert load(text, decimal=",").numbers("x")[0] == {"1,230": 1.23, "1.230": 1230, "0,1": 0.1}[cells.split()[0]]


def test_a_point_beside_semicolons_may_separate_thousands(load):
    text = "species;x\nAa_x;1.230\nBb_y;5\nCc_é;7"
    with pytest.raises(InputError, match="decimal="):
        load(text).numbers("x")
    assert load(text, decimal=".").numbers("x")[0] == 1.23


def test_numbered_tips(load):
    tree = "((1:1,2:1):1,003:2);"
    assert load('"","tip","n"\n1,3,2\n2,1,3\n3,2,1', tree).numbers("n").tolist() == [3, 1, 2]
    assert load(workbook(a=[["id", "x"], [3, 0.5], [1, 1.5], [2, 2.5]]), tree).numbers("x").tolist() == [1.5, 2.5, 0.5]
    for text in ("id,n\n3,2\n1,3\n2,1", "species,n\nA,1\nB,2\nC,3", ",species,x\n1,A,0.5\n2,B,0.6\n3,C,0.7"):
        with pytest.raises(InputError, match="species="):
            load(text, tree)
    assert load("id,n\n3,2\n1,3\n2,1", tree, species="ID").numbers("n").tolist() == [3, 1, 2]


def test_few_tips_in_a_long_table(load):
    others = "".join(f"Other {k};{k},5;1\n" for k in range(500))
    assert_clean(load("species;mass;limb\n" + others + BODY.replace(",", ";").replace(".", ",")))


def test_sheets(load):
    study = load(workbook(about=[["Measured in 2020"]], traits=[["Table 1"], [], *ROWS]))
    assert_clean(study)
    assert "only 'traits'" in study.notes[0]
    book = workbook(old=[ROWS[0], ["Aa_x", 1, 1], ["Bb_y", 2, 2]], new=ROWS)
    with pytest.raises(InputError, match=r"'old', 'new'.*sheet="):
        load(book)
    assert_clean(load(book, sheet="New"))
    assert_clean(load(book, sheet=3))
    with pytest.raises(InputError, match="Did you mean 'new'"):
        load(book, sheet="neww")


def test_spreadsheet_errors(load):
    study = load(workbook(a=[["species", "x", "y"], ["Aa_x", "#N/A", "#DIV/0!"], ["Bb_y", 1, 1], ["Cc_é", 2, 2]]))
    assert study.traits["x"].isna().tolist() == [True, False, False]
    with pytest.raises(InputError, match="'#DIV/0!' of 'Aa_x'"):
        study.numbers("y")


def test_open_document(load):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ROWS)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert_clean(load(content.getvalue()))


def test_merged_species_cells(load):
    book = workbook(a=[["species", "x"], ["Aa_x", 1], [None, 2], ["Bb_y", 3], ["Cc_é", 4]])
    book["a"].merge_cells("A2:A3")
    assert load(book).traits["x"].tolist() == [1.5, 3, 4]


@pytest.mark.parametrize("pairs", ["old,new\nOld name,Aa_x\n", "Aa x\tOld_name\n"])
def test_synonyms_from_a_file(load, tmp_path, pairs):
    (tmp_path / "synonyms").write_text(pairs)
    assert_clean(load(CLEAN.replace("Aa_x", "Old name"), synonyms=tmp_path / "synonyms"))


def test_paths(load, tmp_path):
    assert load(CLEAN).source == "tree.nwk and traits"
    with pytest.raises(InputError, match="Did you mean 'traits'"):
        read(tmp_path / "tree.nwk", tmp_path / "trait")
    with pytest.raises(InputError, match="Cannot open"):
        read(tmp_path, tmp_path / "traits")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_limit(load, monkeypatch, pack):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="the most that is read"):
        load(pack(CLEAN.encode() + b"\n" * 2000))


PLAIN_CELLS = ["", "NA", "1", "-12", "0.5", "1.230", "12.25", "-999", "3.14159", "1e-3", "2.5E4", "007", "1.5\n2"]


@given(st.lists(st.sampled_from(PLAIN_CELLS), min_size=3, max_size=3), st.sampled_from([None, ".", ","]))
@settings(max_examples=300)
def test_plain_columns_read_as_they_do_cell_by_cell(cells, decimal):
    """Padding changes no value, and takes the slow way."""
    other = pd.Series(["1,230", "2,000", "15"], dtype=object)
    (quick, said), (slow, also_said) = (
        read_columns({"x": pd.Series([cell + pad for cell in cells], dtype=object), "y": other}, decimal)
        for pad in ("", " ")
    )
    assert said == also_said
    for name in "xy":
        np.testing.assert_array_equal(quick[name].values, slow[name].values)
