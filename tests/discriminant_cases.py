"""The real data of the classifiers' reference cases."""

import json

import numpy as np
import pandas as pd
import pytest

from support import REFERENCE

FOLDER = REFERENCE.parent / "discriminant"
needs_reference = pytest.mark.skipif(not FOLDER.exists(), reason="the reference data are not here")


def expected(name):
    return json.loads((FOLDER / name).read_text())


def bones(name):
    frame = pd.read_csv(FOLDER / "fabbri" / "sets" / f"{name}.csv", dtype={"group": "str"})
    return frame.assign(log_diameter=np.log10(frame.diameter_mm))
