"""The real data of the classifiers' reference cases."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import phylocause as pc
from support import REFERENCE

FOLDER = REFERENCE.parent / "discriminant"
needs_reference = pytest.mark.skipif(not FOLDER.exists(), reason="the reference data are not here")


def expected(name):
    return json.loads((FOLDER / name).read_text())


def bones(name):
    frame = pd.read_csv(FOLDER / "fabbri" / "sets" / f"{name}.csv", dtype={"group": "str"})
    return frame.assign(log_diameter=np.log10(frame.diameter_mm))


def real_study(name, *, variants=False, trees=1, holdout=False):
    """A study with the label `group`, and its features."""
    if name.startswith("ds"):
        frame = bones(name)
        file = FOLDER / "fabbri" / ("femur_trees.nwk" if name[2] in "13" else "ribs_trees.nwk")
        frame, features = frame if variants else frame[frame.variant == 0], ["compactness", "log_diameter"]
    else:
        frame, file = pd.read_csv(FOLDER / name / "data.csv"), FOLDER / name / "tree.nwk"
        frame = frame.assign(group=frame.group.mask(frame.holdout == 1)) if holdout and "holdout" in frame else frame
        features = expected(f"{name}/expected.json")["variables"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pc.InputWarning)
        return pc.Study(pc.read_trees(file)[:trees], frame, species="taxon"), features
