"""Python in a graph, a formula or a prior is refused, and never run."""

import pytest

import phylocause as pc
from phylocause.cli.main import main
from phylocause.models.priors import Prior
from shape_cases import skulls
from support import INPUTS, small_study

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
CODE = "open('ran', 'w')"


@pytest.fixture(autouse=True)
def leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    ["y ~ {}", "y ~ I({})", "y ~ log({})", "y ~ `{}`", "{} -> y", 'x -> y; y [order="{}"]', 'dag {{ "{}" -> y }}'],
)
@pytest.mark.parametrize("use", [pc.Model, lambda text, study: pc.pgls(study, text)], ids=["model", "pgls"])
def test_graphs_and_formulas(text, use):
    with pytest.raises(pc.InputError):
        use(text.format(CODE), small_study(8))


@pytest.mark.parametrize("text", ["{}", "size + I({})", "log({})"])
def test_formulas_of_shapes(text):
    with pytest.raises(pc.InputError):
        pc.shapes.regression(skulls(), text.format(CODE), permutations=0)


@pytest.mark.parametrize(
    "text", ["{}", "HalfNormal({})", "HalfNormal(sigma={})", "HalfNormal(1) if {} else 1", "HalfNormal({})(1)"]
)
def test_priors(text, capsys):
    files = [str(INPUTS / "trees" / "plain.nwk"), str(INPUTS / "tables" / "r_write_csv.csv")]
    assert main(["fit", *files, "mass", "--prior", f"sigma={text.format(CODE)}"]) == 2
    assert "Cannot read the prior" in capsys.readouterr().err


def test_a_saved_prior_can_name_only_a_distribution():
    with pytest.raises(pc.InputError, match="'sample' is not one of"):
        Prior("sample", (1.0,)).dist()
