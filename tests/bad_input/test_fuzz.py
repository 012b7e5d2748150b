"""Damaged files give a result or InputError. `FUZZ_ROUNDS=5000 pytest tests/bad_input/test_fuzz.py` looks harder."""

import io
import json
import os
import zipfile
from random import Random

import numpy as np
import pytest
import xarray as xr

import phylocause as pc
from parser_cases import PARSERS, damaged, samples, table
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
SAVED = ROOT / "tests" / "saved"


def count_refusals(read, path, contents):
    """Any other error fails the test, and leaves its file at `path`."""
    refused = 0
    for content in contents:
        path.write_bytes(content)
        try:
            read(path)
        except pc.InputError:
            refused += 1
    return refused


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_files(name, tmp_path):
    read, whole, random = PARSERS[name][0], samples(name), Random(ROUNDS)
    assert count_refusals(read, tmp_path / name, whole) <= len(whole) // 3  # some of tests/inputs are bad on purpose
    assert count_refusals(read, tmp_path / name, (damaged(random.choice(whole), random) for _ in range(ROUNDS)))


def test_damage_within_a_workbook(tmp_path):
    whole, random = zipfile.ZipFile(io.BytesIO(samples("traits.xlsx")[0])), Random(ROUNDS)

    def repacked():
        content, chosen = io.BytesIO(), random.choice([name for name in whole.namelist() if name.startswith("xl/w")])
        with zipfile.ZipFile(content, "w") as archive:
            for name in whole.namelist():
                archive.writestr(name, damaged(whole.read(name), random) if name == chosen else whole.read(name))
        return content.getvalue()

    assert count_refusals(table, tmp_path / "traits.xlsx", (repacked() for _ in range(ROUNDS)))


def test_any_changed_bit_of_a_saved_fit_is_noticed(tmp_path):
    whole, random = pc.load(SAVED / "placement_1.nc").save(tmp_path / "fit.nc").read_bytes(), Random(ROUNDS)
    places = random.sample(range(len(whole) - 20), ROUNDS)
    flipped = (whole[:at] + bytes([whole[at] ^ 1 << random.randrange(8)]) + whole[at + 1 :] for at in places)
    assert count_refusals(pc.load, tmp_path / "fit.nc", flipped) == ROUNDS
    assert count_refusals(pc.load, tmp_path / "fit.nc", (whole[:at] for at in places)) == ROUNDS


def test_saved_facts_that_are_missing_or_of_the_wrong_type(tmp_path):
    random, refused = Random(ROUNDS), 0
    for file in random.choices(sorted(SAVED.glob("*.nc")), k=ROUNDS // 10):
        tree = xr.load_datatree(file, engine="h5netcdf")
        facts = json.loads(tree["phylocause"]["facts"].to_numpy().tobytes())
        facts[random.choice(sorted(facts))] = random.choice([None, "x", -1, [], {}])
        tree["phylocause"].dataset = xr.Dataset({"facts": ("byte", np.frombuffer(json.dumps(facts).encode(), "u1"))})
        refused += count_refusals(pc.load, tmp_path / "fit.nc", [tree.to_netcdf(engine="h5netcdf")])
    assert refused


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("simmap.tre", "((a:{x,1},b:{x,1}):{x,1}z,c:{x,2});"),
        ("simmap.tre", "(a:{x,1e308:y,1e308},b:{x,1});"),
        ("traits.csv", "species,x\n" + "x" * 140_000),
        ("arrows.txt", "a [order='" + "[" * 200_000 + "']; a -> a"),
        ("slicer.fcsv", "1,2,3,4," + "x" * 140_000),
        ("matrix.tnt", "xread\n" + "9" * 5000 + " 2\na 01\nb 10\n;"),
        ("matrix.nex", "#NEXUS begin data; dimensions nchar=" + "9" * 5000 + "; matrix\na 01\n; end;"),
        ("points.csv", f"x1,y1,x2,y2,x3,y3,x{'9' * 5000}\n0,0,1,1,2,0,1\n"),
        ("points.csv", "specimen,landmark,x,y\n" + f"a,{'9' * 5000},0,0\n" * 2),
        ("sliders.csv", "1,2," + "9" * 5000),
        ("matrix.csv", ",,\n ,a\n"),
    ],
    ids=lambda value: value[:20],
)
def test_rare_damage(name, content, tmp_path):
    assert count_refusals(PARSERS[name][0], tmp_path / name, [content.encode()])
