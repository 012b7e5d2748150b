import json
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

import phylocause as pc
from character_cases import FOLDER, each_study, matrix_of, needs_reference, published

CELLS = [["0", "1", "?", "0&1", "2"], ["1", "1", "-", "0", "2"], ["0", "0", "1", "1", "0"]]
NEXUS = "#NEXUS\nbegin data; dimensions ntax=3 nchar=5; format {};\nmatrix\n{}\n;end;"
ROWS = "Aa_a 01?(01)2\nBb 11-02\nCc 00110"
CSV = "taxon,c1,c2,c3,c4,c5\nAa_a,0,1,?,0&1,2\nBb,1,1,-,0,2\nCc,0,0,1,1,0\n"
FORMS = {
    "nexus": NEXUS.format('symbols="0 1 2" gap=-', ROWS),
    "interleaved": NEXUS.format("interleave", "Aa_a 01?\nBb 11-\nCc 001\n\n[4]\n'Aa a' (0 1)2\nBb 02\nCc 10"),
    "wrapped": NEXUS.format('symbols="0~2"', "Aa_a\n01?\n(0,1) 2\nBb 11\n-02\nCc 0 0 1 1 0"),
    "matchchar": NEXUS.format('matchchar=. missing=x equate="p=(01)"', "Aa_a 01XP2\nBb 1.-0.\nCc .0110"),
    "transposed": NEXUS.format("transpose; taxlabels Aa_a Bb Cc", "a 010\nb 110\nc ?-1\nd (01)01\ne 220"),
    "unlabelled": NEXUS.format("nolabels; taxlabels Aa_a Bb Cc", "01?(01)2\n11-02\n00110"),
    "tnt": "xread 'a title; with a stop'\n5 3\nAa_a 01?[01]2\nBb 11-02\nCc 00110\n;\nproc/;",
    "tnt blocks": "xread 5 3\n&[num]\nAa_a 01?\nBb 11-\nCc 001\n&[num]\nAa_a [0 1]2\nBb 02\nCc 10;",
    "csv": CSV,
    "titled": "My matrix;;\n\n" + CSV.replace(",", ";").replace("0&1", "0,1").replace("\n", "\r\n") + ";;;;;\n",
    "from r": CSV.removeprefix("taxon,").replace(",", " ").replace("?", "NA"),
    "numbered rows": "\n".join(f"{row or ''},{line}" for row, line in enumerate(CSV.split())),
    "no header": CSV.partition("\n")[2].replace("?", "").replace(",", "\t"),
    "characters as rows": "character,Aa_a,Bb,Cc\nc1,0,1,0\nc2,1.0,1.0,0.0\nc3,?,-,1\nc4,(01),0,1\nc5,2,2,0",
    "margins": "\n".join(f",{line},{'ok' if row else 'Notes'}" for row, line in enumerate(CSV.split())).replace(
        ",2,", ",2.00E+00,"
    ),
    "runs": "3 5\n" + ROWS,
    "runs under a header": "taxon,states\n" + ROWS.replace(" ", ","),
    "ranges": NEXUS.format('symbols="0-2"', ROWS.replace("(01)", "(0-1)")),
    "linked taxa": "#NEXUS\nbegin taxa; title 'a b'; taxlabels Aa_a Bb Cc; end; begin taxa; title c; taxlabels x; end;"
    f"begin characters; link taxa = A_b; dimensions nchar=5; matrix\n{ROWS};end;",
    "tnt shorthand": "nstates stand;\nxr 5 3\nAa_a 01?[0-1]2\nBb 11-02\nCc 00110;",
    "tnt blocks that lack a taxon": "xread 5 3\n&[num]\nAa_a 01\nBb 11\nCc 00\n&[num]\nBb -\nCc 1\n"
    "&[num]\nAa_a [01]2\nBb 02\nCc 10;",
    "two headers": "Number,1,2,3,4,5\n" + CSV,
    "labels": CSV.replace("c5\n", "c5\n,skull,jaw,arm,leg,tail\n"),
    "descriptions": "character,text,Aa_a,Bb,Cc\n1,a,0,1,0\n2,b,1,1,0\n3,c,?,-,1\n4,d,(0-1),0,1\n5,e,2,2e+00,0",
    "characters in the corner": CSV.replace("taxon", "Characters"),
    "ranks": "\n".join(f"{rank},{line}" for rank, line in zip(["Family", *"XXY"], CSV.split(), strict=True)),
}


def read(text, tmp_path, name="matrix.txt", **options):
    (tmp_path / name).write_text(text, newline="")
    return pc.read_characters(tmp_path / name, **options)


@pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cells(form, tmp_path):
    matrix = read(FORMS[form], tmp_path)
    assert (matrix.taxa, matrix.to_frame().values.tolist()) == (["Aa_a", "Bb", "Cc"], CELLS)
    assert [marks.sum() for marks in (matrix.missing, matrix.inapplicable, matrix.polymorphic)] == [1, 1, 1]


def test_a_workbook_and_a_frame_give_the_same_cells(tmp_path):
    book = openpyxl.Workbook()
    for line in CSV.split():
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.save(tmp_path / "matrix.xlsx")
    frame = pc.read_characters(tmp_path / "matrix.xlsx").to_frame()
    for again in (frame, frame.reset_index()):
        assert pc.read_characters(again).to_frame().values.tolist() == CELLS


def test_mesquite_labels_and_several_matrices(tmp_path):
    block = "BEGIN CHARACTERS; TITLE 'a matrix'; DIMENSIONS NCHAR=2; FORMAT {}; MATRIX\n'A a' {}\n7 {}\n;END;\n"
    labels = "SYMBOLS = \"  0 1 2\"; CHARSTATELABELS 1 'tail, tip' / short _ very_long, 2 / no yes"
    text = "#NEXUS\nBEGIN TAXA; DIMENSIONS NTAX=2; TAXLABELS 'A a' 7; END;\n"
    text += block.format(labels, "0{0 1}", "21") + block.format("DATATYPE=DNA", "aR", "N-")
    with pytest.raises(pc.InputError, match="block="):
        read(text, tmp_path)
    matrix = read(text, tmp_path, block=1)
    assert matrix.describe().loc["c1", ["label", "states"]].tolist() == ["tail, tip", "0 short; 2 very long"]
    assert matrix.to_frame().values.tolist() == [["0", "0/1"], ["2", "1"]]
    assert read(text, tmp_path, block=2).to_frame().values.tolist() == [["A", "A/G"], ["?", "-"]]
    with pytest.warns(pc.InputWarning, match="unordered"):
        read(FORMS["nexus"] + "begin assumptions; typeset * a = unord: 1-4, ord: 5; end;", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FORMS["nexus"].replace("11-02", "11-0"), "'Bb' has 4 cells"),
        (FORMS["nexus"].replace("11-02", "11-020"), "'Bb' has 6 cells"),
        (FORMS["nexus"].replace("11-02", "11-03"), "'Bb' has '3' for character 5"),
        (FORMS["nexus"].replace("Cc", "Bb"), "More than one row is named 'Bb'"),
        (FORMS["nexus"].replace("Aa_a", "Aa a"), "Quote a name"),
        (FORMS["nexus"].replace("ntax=3", "ntax=4"), "declares 4 taxa"),
        (FORMS["interleaved"].replace("11-", "11").replace("Bb 02", "Bb 002"), "pieces of 'Bb'"),
        (NEXUS.format("datatype=continuous", ROWS), "continuous"),
        ("#NEXUS\nbegin trees; tree a = (a,b); end;", "no DATA"),
        (FORMS["tnt"].replace("00110", "0011"), "'Cc' has 4 cells"),
        (FORMS["tnt"].replace("00110", "0011z"), "'Cc' has 'z' for character 5"),
        (FORMS["runs"].replace("00110", "001100"), "'Cc' has 6 cells"),
        (CSV.replace("1,1,-", "1,-"), "'Bb' has 5 cells"),
        (CSV.replace("0&1", "0,1"), "'Aa_a' has 7 cells"),
        (CSV.replace("0&1", "01"), "'Aa_a' has '01' for character 'c4'"),
        (CSV.replace("0&1", "2.5"), "'Aa_a' has '2.5' for character 'c4'"),
        (CSV.replace("0&1", "2-Jan"), "date"),
        *((CSV.replace("0&1", date), "date") for date in ("Jan-02", "01.Feb", "1/2/2024", "45323")),
        (CSV.replace("0&1", "-1"), "'Aa_a' has '-1' for character 'c4'"),
        (CSV.replace("0&1", "10"), "'Aa_a' has '10' for character 'c4'"),
        (CSV + CSV.replace("a_a", "").replace("b", "").replace("Cc", "C"), "header .* is repeated"),
        (CSV + "Region,skull,jaw,arm,leg,tail", "'Region' has words"),
        (FORMS["nexus"].replace("(01)", "[01]"), "is a comment"),
        (FORMS["nexus"].replace("nchar=5", "nchar=6"), "declared number of characters"),
        (CSV.replace("0&1", "#REF!"), "spreadsheet's error"),
        (CSV + "Total,1,2,1,1,4", "'Total', is not a taxon"),
        (CSV.replace("c5", "c4"), "character is named 'c4'"),
    ],
)
def test_a_fault_is_named(text, message, tmp_path):
    with pytest.raises(pc.InputError, match=message):
        read(text, tmp_path)


@pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
@pytest.mark.parametrize(
    "text",
    [
        "Aus x 0011\nAus y 0101\nBus x 1110",
        "genus,species,a,b,c,d\nAus,x,0,0,1,1\nAus,y,0,1,0,1\nBus,x,1,1,1,0",
        "taxon,a,b,c,d\nAus x,-,-,+,+\nAus y,-,+,-,+\nBus x,+,+,+,-",
    ],
)
def test_names_of_two_words_and_signs_for_states(text, tmp_path):
    distances = pc.character_distances(read(text, tmp_path))
    assert distances["Aus x"].to_dict() == {"Aus x": 0, "Aus y": 0.5, "Bus x": 0.75}


def test_the_numbers_of_selected_rows_are_not_taxa():
    frame = pd.DataFrame({"Dinosaur": list("wxyz"), "a": [0, 1, 1, 0]}).iloc[[3, 0, 1]]
    assert pc.read_characters(frame).to_frame().to_dict() == {"a": {"z": "0", "w": "0", "x": "1"}}
    for wrong in (frame.set_index("a", append=True), frame.to_numpy()):
        with pytest.raises(pc.InputError, match="DataFrame"):
            pc.read_characters(wrong)


@pytest.mark.parametrize("block", ["assumptions; options deftype=ord", "mrbayes; ctype ordered: 1 2"])
def test_ordered_characters_are_noted(block, tmp_path):
    with pytest.warns(pc.InputWarning, match="unordered"):
        read(f"{FORMS['nexus']} begin {block}; end;", tmp_path)


def test_a_stray_word_among_codes_is_noted(tmp_path):
    with pytest.warns(pc.InputWarning, match="'Bb' has 'x' for character 'c3'"):
        read(CSV.replace("-", "x"), tmp_path)


def test_a_matrix_joins_a_study_as_discrete_traits(tmp_path):
    matrix = read(FORMS["nexus"].replace("00110", "00111").replace("11-02", "11-00"), tmp_path, "matrix.nex")
    (tmp_path / "tree.nwk").write_text("(('Aa a':1,Bb:1):1,Cc:2);")
    from_files = pc.read(tmp_path / "tree.nwk", tmp_path / "matrix.nex")
    for study in (from_files, pc.Study(from_files.tree, matrix)):
        assert study.kind("c5") == "discrete"
        assert study.states("c5")[0] == ("0", "1", "2")
        assert study.states("c4")[1].tolist() == [[True, True], [True, False], [False, True]]


cell = st.sampled_from(["0", "0", "1", "2", "9", "0&1", "1&2", "?", "-"])


@settings(max_examples=20)
@given(st.lists(st.lists(cell, min_size=4, max_size=4), min_size=1, max_size=6), st.sampled_from([1, 23]))
def test_distances_and_entropies_follow_their_definitions(columns, copies):
    frame = pd.DataFrame([["0", "1", "0", "0"], *columns * copies], columns=list("abcd")).T
    matrix, scored = pc.read_characters(frame), ~frame.isin(["?", "-"])
    distances = pc.character_distances(matrix)
    for a in frame.index:
        for b in frame.index:
            both = frame.loc[[a, b], scored.loc[a] & scored.loc[b]].values.T
            assert distances.loc[a, b] == np.mean([not set(x.split("&")) & set(y.split("&")) for x, y in both])
    counts = [own.value_counts() for _, own in frame[scored].items()]
    expected = [entropy(own, base=len(own)) if len(own) > 1 else 0 for own in counts]
    np.testing.assert_allclose(matrix.describe()["entropy"], expected)


def test_the_filter_says_what_it_removed_and_refuses_to_leave_nothing():
    matrix = matrix_of(a="0 0 ? 0 1", b="1 0 - 0 1", c="0 0 1 1 0", d="1 0 0 0 ?", e="? ? ? 1 0")
    filtered = pc.entropy_filter(matrix, taxon_limit=0.2, character_limit=0.5, entropy_limit=0.85)
    assert (filtered.taxa, filtered.characters) == (list("abcd"), ["0", "4"])
    removed = filtered.removed.set_index("name")
    assert removed["value"].round(3).to_dict() == {"e": 0.6, "2": 1.0, "1": 0.0, "3": 0.811}
    assert removed.loc["3", "reason"] == "low entropy"
    for limits, message in [
        ({"taxon_limit": 0.1}, "'a', lacks 20.0%"),
        ({"entropy_limit": 1}, "'0', has entropy 1"),
        ({"taxon_limit": 35}, "a share"),
    ]:
        with pytest.raises(pc.InputError, match=message):
            pc.entropy_filter(matrix, **limits)
    with pytest.raises(pc.InputError, match=r"'0', is scored in 80\.0%"):
        pc.character_distances(matrix.subset(characters=["0", "2"]), relevance=0.9)
    assert pc.character_distances(matrix.inapplicable_as_state()).loc["b", "c"] == 4 / 5


def test_taxa_with_nothing_in_common_are_named():
    with pytest.raises(pc.InputError, match=r"'a' and 'b' have no scored character.* leave out 'a' with"):
        pc.character_distances(matrix_of(a="0 ? ?", b="- 1 1", c="1 1 0"))
    with pytest.raises(pc.InputError, match="scored for 'a'"):
        pc.character_distances(matrix_of(a="? ? ?", b="- 1 1", c="1 1 0"))


@needs_reference
@pytest.mark.parametrize("name", ["Longrich2010.nex", "Sun2018.nex", "brachiopods_morphobank.tnt"])
def test_published_files(name):
    expected = json.loads((FOLDER / "files" / "expected.json").read_text())[name]
    matrix, brackets = pc.read_characters(FOLDER / "files" / name), expected["multistate_by_bracket"]
    frame = matrix.to_frame()
    assert (list(matrix.shape), "".join(frame.iloc[0])) == (expected["shape"], expected["first_row"])
    assert [*matrix.taxa[:3], matrix.taxa[-1]] == [*expected["first_taxa"], expected["last_taxon"]]
    counts = [marks.sum() for marks in (matrix.missing, matrix.inapplicable, matrix.polymorphic, matrix.uncertain)]
    assert counts == [expected["missing"], expected["gaps"], sum(brackets.values()), brackets["{"]]
    for taxon, number, text in expected["first_multistate_taxon_character_cell"]:
        assert frame.loc[taxon, f"c{number}"] == "&".join(sorted(text[1:-1]))


@needs_reference
@each_study
def test_published_filters_and_distances(name):
    raw, limits, theirs, authors, expected = published(name)
    filtered, wanted = pc.entropy_filter(raw, **limits), expected["filter"]
    with warnings.catch_warnings(action="ignore", category=pc.InputWarning):
        frame = pc.read_characters(next((FOLDER / name).glob("filtered.csv*"))).to_frame()
    assert filtered.to_frame().sort_index().equals(frame.sort_index())
    assert filtered.characters == [f"c{number}" for number in wanted["kept_characters"]]
    for matrix, own in ((raw, wanted["raw"]), (filtered, wanted["filtered"])):
        found = *matrix.shape, matrix.missing.mean(), matrix.describe()["entropy"].mean()
        assert found == pytest.approx((*own["shape"], own["missing"], own["mean_entropy"]))
    entropies = raw.subset(taxa=filtered.taxa).describe()["entropy"][:20]
    np.testing.assert_allclose(entropies, wanted["entropy_first_20_after_taxon_filter"], atol=1e-9)

    taxa, wanted = theirs.index, expected["distance"]
    distances = pc.character_distances(filtered, relevance=authors["relevance_cutoff"]).loc[taxa, taxa]
    np.testing.assert_allclose(distances, theirs, atol=0.00050001)
    np.testing.assert_allclose(distances.iloc[0], wanted["first_row"], atol=1e-9)
    assert distances.values[np.triu_indices(len(taxa), 1)].mean() == pytest.approx(wanted["mean"])
    if (FOLDER / name / "distances.csv").exists():
        np.testing.assert_allclose(distances, pd.read_csv(FOLDER / name / "distances.csv", index_col=0), atol=1e-6)
    before = 1 - filtered.missing.mean(axis=1)[filtered.find_taxa(taxa)]
    np.testing.assert_allclose(before, wanted["taxon_relevance_before_cutoff"], atol=1e-9)
