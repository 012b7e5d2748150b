"""What is the same thing is spelt, refused and reported alike in every feature."""

import inspect
import json

import pandas as pd
import pytest

import phylocause as pc
from phylocause.cli.main import main
from phylocause.report.page import Bullets, Page, Paragraph, render
from support import small_study

ANALYSES = ("fit", "regimes", "correlate", "compare", "classify", "shapes", "characters")
STUDY = small_study(12)


@pytest.mark.parametrize("command", ANALYSES)
def test_every_analysis_takes_the_same_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = capsys.readouterr().out
    flags = ("--out", "--json", "--seed", "--cores", "--progress", "--scheduler", "--resume", "--sheet", "exit codes")
    assert [flag for flag in flags if flag not in shown] == []


def test_a_command_without_chains_gives_the_same_json_keys(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pc.simulate.classes(20, seed=1).traits.to_csv("bones.csv")
    assert main(["classify", "--no-tree", "bones.csv", "label", "x1", "--method", "lda", "--json"]) == 0
    keys = {"ok", "converged", "problems", "summary", "notes", "seed", "versions", "report"}
    assert keys <= set(json.loads(capsys.readouterr().out))


def test_check_tells_a_species_with_every_state_from_one_with_none(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    STUDY.tree.write("tree.nwk")
    STUDY.traits.assign(diet=["fruit&leaf", "fruit&leaf", None, *["fruit"] * 5, *["leaf"] * 4]).to_csv("traits.csv")
    assert main(["check", "tree.nwk", "traits.csv"]) == 0
    assert "1 unknown; 2 with several states" in capsys.readouterr().out


def test_keywords_in_a_report_are_code_and_names_stay_as_written():
    html = render(Page("", "", [("", [Paragraph("Raise `max_refits`."), Bullets(["'`odd`' and `<b>`"])])]), "")
    assert "Raise <code>max_refits</code>." in html
    assert "&#39;`odd`&#39; and `&lt;b&gt;`" in html


def test_a_comparison_says_what_was_dropped(tmp_path):
    with pytest.warns(pc.InputWarning):
        study = pc.Study(STUDY.tree, STUDY.traits[1:])
    table = pc.compare({"arrow": "x -> y", "none": "x; y"}, study, method="evidence", events=False, seed=1)
    assert table.notes == list(study.notes) != []
    assert f"Dropped or assumed:\n- {study.notes[0]}" in table.summary()


def test_classical_results_have_a_summary_too():
    assert "log likelihood" in pc.pgls(STUDY, "y ~ x").summary()
    assert pc.pagel_lambda(STUDY, "x").summary().startswith("Pagel's lambda of x is ")
    assert "CICc" in pc.path_analysis(STUDY, {"arrow": "x -> y", "none": "x; y"}).summary()


def test_help_shows_the_keywords_of_a_model():
    assert list(inspect.signature(pc.Model).parameters)[:4] == ["dag", "study", "process", "events"]


@pytest.mark.parametrize(
    "simulate",
    [
        lambda tree: pc.simulate.traits(tree, "x").species,
        lambda tree: pc.simulate.markov(tree, pd.DataFrame([[0, 1], [1, 0]])).species,
        lambda tree: pc.simulate.characters(tree, 5).taxa,
        lambda tree: pc.simulate.darwin(tree).species,
        lambda tree: pc.shapes.simulate(tree).species,
    ],
)
def test_every_simulator_takes_a_number_of_tips(simulate):
    assert len(simulate(9)) == 9
    with pytest.raises(pc.InputError, match=r"study\.tree"):
        simulate(STUDY)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pc.blomberg_k(STUDY, "x", permutations=-5), "permutations"),
        (lambda: pc.blomberg_k(STUDY.tree, STUDY.traits["x"]), "Expected a Study"),
        (lambda: pc.aic_weights([pc.pgls(STUDY, "x"), STUDY]), "has no AIC"),
        (lambda: pc.diagnose(STUDY), "idata"),
        (lambda: pc.read("tree.nwk", STUDY.traits), "pc.Study"),
    ],
)
def test_habits_from_elsewhere_get_a_message(call, words):
    with pytest.raises(pc.InputError, match=words):
        call()
