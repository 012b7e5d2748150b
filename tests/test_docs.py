"""Every example in the README and the manual runs, in a folder with the files that a reader would bring."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import phylocause as pc
from phylocause.cli.main import OK, main
from shape_cases import invented, labelled
from support import ROOT

PAGES = {page.name: page.read_text("utf-8") for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
SHELL = "".join(re.findall(r"```sh\n(.*?)```", "".join(PAGES.values()), re.DOTALL))
COMMANDS = re.findall(r"^phylocause (.*)", SHELL, re.MULTILINE)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(1)
    tree = pc.simulate.yule(24, seed=1)
    tree = tree.rename({tree.tips[0]: "Archaeopteryx"})
    traits = pd.DataFrame(index=pd.Index(tree.tips, name="species"))
    for name in ("x", "y", "mass", "range", "size", "diet", "compactness", "diameter"):
        traits[name] = np.exp(0.3 * pc.simulate.traits(tree, "x", seed=rng).traits["x"])
    for name in ("spawning_mode", "paternal_care", "diving"):
        traits[name] = rng.choice(["no", "yes"], tree.n_tips)
    painted = pc.paint_clades(tree, {"running": tree.tips_below(1)})
    traits["fibre"] = pc.simulate.traits(tree, "x", process="ou", alpha=2, seed=rng).traits["x"]
    traits.to_csv(folder / "traits.csv")
    traits.assign(diving=traits["diving"].iloc[1:]).to_csv(folder / "bones.csv")
    painted.write(folder / "escape.simmap")

    landmarks = labelled(invented(18, 5) * np.linspace(1, 2, 18)[:, None, None], species=list("ab" * 9))
    pc.write_landmarks(landmarks, folder / "skulls.tps")
    landmarks.table[["species"]].rename_axis("specimen").to_csv(folder / "specimens.csv")
    cells = pc.simulate.characters(tree, 60, seed=1).to_frame()
    rows = "".join(f"{taxon} {''.join(own)}\n" for taxon, *own in cells.itertuples())
    texts = {
        "tree.nex": f"#NEXUS\nbegin trees;\ntree one = {tree.to_newick()}\nend;\n",
        "tree.nwk": tree.to_newick(),
        "trees.nwk": f"{tree.to_newick()}\n" * 2,
        "matrix.nex": f"#NEXUS\nbegin data;\ndimensions ntax=24 nchar=60;\nmatrix\n{rows};\nend;\n",
        "graphs.txt": re.search(r"```text\n(# A name.*?)```", PAGES["comparing.md"], re.DOTALL)[1],
        "model.dot": "digraph { a -> b }",
        "other.txt": "b -> a",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def among_the_files(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path, dirs_exist_ok=True))


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_the_python_runs(page):
    names = {"frame": pd.read_csv("traits.csv")}
    for block in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(block, names)
    assert "pc" in names


@pytest.mark.parametrize("command", COMMANDS)
def test_the_commands_run(command, capsys):
    words = shlex.split(command)
    seeded = [] if words[0] in ("check", "graph") else ["--seed", "1", "--cores", "1"]
    assert main(words + seeded) == OK
    assert capsys.readouterr().out
