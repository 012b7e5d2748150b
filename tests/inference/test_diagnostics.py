import numpy as np
import pytest
from arviz_base import from_dict
from scipy.stats import norm

import phylocause as pc
from phylocause.inference.diagnostics import diagnose_draws, information_gain

NOISE = np.random.default_rng(0).normal(size=(4, 1000))


@pytest.mark.parametrize(
    ("draws", "complaint"),
    [
        (NOISE + np.arange(4)[:, None] * 0.3, "R-hat"),
        (np.repeat(NOISE[:, :40], 25, axis=1), "effective draws"),
        (NOISE[:1] + np.linspace(0, 2, 1000), "R-hat"),
        (NOISE[:, :3], "too few"),
        (np.ones((4, 1000)), "too few"),
    ],
)
def test_each_kind_of_failure_is_named(draws, complaint):
    problems = diagnose_draws({"fine": NOISE, "bad": draws}).problems
    assert any(complaint in problem and "'bad'" in problem for problem in problems)


def test_good_draws_pass_and_so_do_counts_that_rarely_change():
    assert diagnose_draws(
        {"a": NOISE, "constant": np.ones((4, 1000), int), "rare": (NOISE > 2.5).astype(int)}
    ).converged
    assert diagnose_draws({"one chain": NOISE[:1]}).converged


def test_divergences_fail_any_datatree():
    flags = np.zeros((4, 1000), bool)
    assert pc.diagnose(from_dict({"posterior": {"a": NOISE}, "sample_stats": {"diverging": flags}})).converged
    flags[0, :3] = True
    idata = from_dict({"posterior": {"a": NOISE}, "sample_stats": {"diverging": flags}})
    assert pc.diagnose(idata).problems == ["3 draws diverged"]


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (1, 0.5), (0, 0.05)])
def test_information_gain_is_the_divergence_from_the_prior(mean, sd):
    draws = mean + sd * NOISE.ravel()
    exact = -np.log(sd) + (sd**2 + mean**2 - 1) / 2
    assert information_gain(draws, norm.logpdf(draws)) == pytest.approx(exact, abs=0.05)
