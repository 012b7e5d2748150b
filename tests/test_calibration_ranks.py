"""The rank test of `make calibrate` passes an exact posterior, and fails a wrong one."""

import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
from sbc.ranks import main, ranks_among, ranks_of_choice


def count(rng, error):
    """One observed part and one unseen, so most draws are tied."""
    seen, unseen = rng.poisson([1, 0.5 * error])
    return ranks_among({"total": seen + unseen}, {"total": seen + rng.poisson(0.5, 200)}, rng)


def choice(rng, error):
    """Two normals that are 1 apart."""
    truth = rng.integers(2)
    log_odds = error**2 * (rng.normal(truth) - 0.5)
    return ranks_of_choice("model", truth, expit([-log_odds, log_odds]), rng)


@pytest.mark.parametrize("model", [count, choice])
@pytest.mark.parametrize(("error", "status"), [(1, 0), (2, 1)])
def test_only_a_wrong_posterior_fails(model, error, status, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["calibrate", "--sets", "1000", "--cores", "1"])
    assert main("", ["toy"], lambda task: model(np.random.default_rng(task[1]), error)) == status
