import json
import subprocess
import sys

import pandas as pd
import pytest

import phylocause as pc
from phylocause.cli.main import main
from support import INPUTS, small_study

TREE, TABLE = str(INPUTS / "trees" / "plain.nwk"), str(INPUTS / "tables" / "r_write_csv.csv")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_json(capsys, *arguments):
    code = main([*arguments, "--json"])
    return code, json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def test_the_example_gives_a_report_and_never_replaces_an_earlier_one(capsys, tmp_path):
    assert main(["fit", "--example", "mammals", "--seed", "1"]) == 0
    printed = capsys.readouterr().out
    assert "is replicated" in printed
    assert (tmp_path / printed.split("Report: ")[1].strip()).is_file()
    code, result = run_json(capsys, "fit", "--example", "mammals", "log_body_mass", "--no-events")
    assert (code, result["effects"]) == (0, [])
    assert pc.load(tmp_path / "phylocause-results" / "fit.nc").seed == 1
    assert pc.load(tmp_path / "phylocause-results-2" / "fit.nc").seed == result["seed"]


def test_flags_give_the_same_fit_as_python(capsys, tmp_path):
    import pymc as pm

    study = small_study()
    traits = study.traits.assign(error=0.3, size=[1, 2, 3] * 10).rename(columns={"x": "=x"})
    study.tree.write("tree.nwk")
    traits.to_csv("traits.csv")
    flags = [
        "--process",
        "brownian",
        "--process",
        "y=ou",
        "--events",
        "=x=no",
        "--se",
        "y=error",
        "--family",
        "size=discrete",
    ]
    flags += [
        "--reference",
        "size=2",
        "--prior",
        "effect=StudentT(3, sigma=2)",
        "--seed",
        "4",
        "--draws",
        "700",
        "--out",
        "out",
    ]
    code, result = run_json(capsys, "fit", "tree.nwk", "traits.csv", "'=x' + size -> y", *flags)

    options = {"process": {"=x": "brownian", "y": "ou"}, "events": {"=x": False}, "se": {"y": "error"}}
    options |= {
        "family": {"size": "discrete"},
        "reference": {"size": 2},
        "priors": {"effect": pm.StudentT.dist(3, sigma=2)},
    }
    fit = pc.Model("'=x' + size -> y", pc.read("tree.nwk", "traits.csv"), **options).fit(seed=4, draws=700)
    assert (code, result["effects"]) == (0, fit.effects().reset_index().to_dict("records"))
    assert list(pd.read_csv(tmp_path / "out" / "effects.csv")["edge"]) == ["'=x -> y", "size[1] -> y", "size[3] -> y"]


def test_an_unconverged_fit_has_its_own_exit_code(capsys):
    code, result = run_json(capsys, "fit", "--example", "mammals", "--draws", "10")
    assert (code, result["converged"], result["effects"][0]["verdict"]) == (3, False, "unconverged")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([TREE, TABLE, "mass -> lmb"], "'limb'"),
        ([TREE, TABLE, "mass", "--draws", "0"], "draws"),
        ([TREE, TABLE, "mass -"], "quotes"),
        ([TREE, TABLE], "mass, limb"),
        ([TREE], "--example"),
        ([TREE, "absent.csv", "a -> b"], "absent.csv"),
        ([TREE, TABLE, "mass", "--out", TREE], "Cannot write"),
        ([TREE, TABLE, "mass", "--prior", "sigma=HalfNormal(print(1))"], "Cannot read the prior"),
        ([str(INPUTS / "trees" / "unrooted_flag.nwk"), TABLE, "mass -> limb"], "--root"),
        (["--example", "mamals"], "'mammals'"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(capsys, tmp_path, arguments, words):
    assert main(["fit", *arguments]) == 2
    printed = capsys.readouterr()
    [line] = printed.err.splitlines()
    assert line.startswith("error: ")
    assert words in line
    assert not printed.out
    assert not list(tmp_path.iterdir())


def test_check_describes_the_files(capsys):
    code, result = run_json(capsys, "check", TREE, str(INPUTS / "tables" / "na_spellings.csv"))
    assert (code, result["tree"]["n_tips"], result["tree"]["total_length"]) == (0, 6, 37.25)
    assert result["columns"]["armour"] == {"kind": "discrete", "missing": 1, "levels": ["None", "plates", "spines"]}
    assert result["columns"]["mass"]["missing"] == 3
    code, result = run_json(capsys, "check", "--example", "primates", "--where", "group=Anthropoid")
    assert result["tree"]["n_tips"] == (pc.example("primates").traits["group"] == "Anthropoid").sum()


def test_check_fails_on_what_a_fit_would_refuse(capsys):
    unrooted = str(INPUTS / "trees" / "unrooted_flag.nwk")
    assert main(["check", unrooted]) == 2
    assert "unrooted" in capsys.readouterr().out
    assert main(["check", unrooted, "--root", "midpoint"]) == 0
    assert main(["check", TREE, str(INPUTS / "tables" / "text_in_numbers.csv")]) == 2
    assert "14.25 g" in capsys.readouterr().out


def test_help_shows_examples_and_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "phylocause", "fit", "--help"], capture_output=True, text=True
    )
    assert "phylocause fit --example mammals" in done.stdout
    assert "phylocause.cli.main" in done.stderr
    assert not [name for name in ("numpy", "networkx", "pandas") if name in done.stderr]
