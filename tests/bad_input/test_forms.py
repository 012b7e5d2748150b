"""Files as people save and type them give what the clean file gives, or a message that names the cause."""

import numpy as np
import pytest

import phylocause as pc
from phylocause.data.shapes.formats.sliders import read_sliders

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
LONG = "a,1,0,0\na,2,1.5,0\na,3,0,1\nb,1,0,0\nb,2,2,0\nb,3,0,3\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="file.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("end", ["\r", "\r\n"])
@pytest.mark.parametrize("text", ["a -> b # first\nb -> c", "b ~ a\nc ~ b", "digraph {\na -> b // first\nb -> c\n}"])
def test_any_line_end_ends_a_statement_and_a_comment(text, end):
    assert sorted(pc.dag(text.replace("\n", end)).edges) == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n2,3,5\n",
        "1.0 2.0 3.0\n2.0e+00 3.0e+00 5.0e+00\n",
        "Sliders of the jaw\n\nbefore;slide;after;\n-;-;-;\n1;2;3;\n2;3;5;\n",
        "before,slider,after,curve\n1,2,3,7\n2,3,5,7\n",
        "Slider,Before,After,note\n2,1,3,tip\n3,2,5,\n",
        '"","V1","V2","V3"\n"1",1,2,3\n"2",2,3,5\n',
        '"before" "slide" "after"\n"1" 1 2 3\n"2" 2 3 5\n',
        '"Sliders\n1 2 3 0\n1 2 3\n2 3 5\n',
    ],
)
def test_sliders(text, file):
    assert read_sliders(file(text)) == [[1, 2, 3], [2, 3, 5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1,2,3,7\n2,3,5,7\n", "has 4 columns"), ("1,,3\n2,3,5\n", "Line 1"), ("a,b,c\n1,2,3\n2,x,5\n", "Line 3")],
)
def test_unclear_sliders(text, cause, file):
    with pytest.raises(pc.InputError, match=cause):
        read_sliders(file(text))


@pytest.mark.parametrize("head", ["Details,Values,,\nspecimen,landmark,x,y\n", "specimen,landmark,x,y\n,-,mm,mm\n"])
def test_points_below_groups_or_units(head, file):
    landmarks = pc.read_landmarks(file(head + LONG))
    assert landmarks.names == ["a", "b"]
    np.testing.assert_array_equal(landmarks.coordinates, [[[0, 0], [1.5, 0], [0, 1]], [[0, 0], [2, 0], [0, 3]]])


def test_a_header_below_groups_needs_no_word_for_species(file):
    table = file("Details,,Values\nid,sex,age\na,f,1.5\nb,m,2\n", "table.csv")
    found = pc.read_landmarks(file("specimen,landmark,x,y\n" + LONG), table=table).table
    assert found.to_dict("list") == {"sex": ["f", "m"], "age": [1.5, 2]}


def test_a_first_species_that_is_no_tip_is_not_taken_for_the_header(file):
    table = file("id,,age\nz,f,NA\na,f,1.5\nb,m,2\nc,m,3\n")
    assert pc.read(file("((a:1,b:1):1,c:2);", "tree.nwk"), table).traits["age"].tolist() == [1.5, 2, 3]
