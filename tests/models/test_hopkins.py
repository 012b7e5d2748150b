import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phylocause as pc
from discriminant_cases import bones, expected, needs_reference
from phylocause.models.classical.hopkins import VARIANTS, hopkins, hopkins_test, sample_hopkins, uniform_in_hull


@needs_reference
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("case", [f"ds{number}_f0d0 group {group}" for number in (1, 2) for group in (0, 2)])
def test_myhrvolds_values(case, variant):
    name, group = case.split(" group ")
    points = bones(name).set_index("group").loc[group, ["log_diameter", "compactness"]].to_numpy()
    wanted, draws = expected("fabbri/hopkins.json")[case][variant], 400
    values = sample_hopkins(points, variant, draws=draws, seed=1)
    assert values.mean() == pytest.approx(wanted["mean"], abs=4 * wanted["sd"] * np.sqrt(1 / draws + 1 / 4000))
    assert values.std() == pytest.approx(wanted["sd"], rel=4 / np.sqrt(2 * draws))


def test_uniform_points_give_a_beta_distribution():
    rng = np.random.default_rng(1)
    values = np.concatenate([hopkins(rng.random((2000, 2)), probes=10, exponent=2, seed=rng) for _ in range(10)])
    assert values.mean() == pytest.approx(0.5, abs=0.025)
    assert values.var() == pytest.approx(1 / (4 * 21), rel=0.2)


def test_clusters_are_found():
    rng = np.random.default_rng(1)
    points = rng.normal(size=(90, 2)) + 60 * np.eye(3)[np.arange(90) % 3, :2]
    assert hopkins(points, seed=1).min() > 0.9
    assert hopkins_test(points, seed=1)[1] < 0.05
    assert hopkins_test(rng.random((90, 2)), seed=1)[1] > 0.2


@given(st.floats(0.01, 100), st.floats(-100, 100), st.sampled_from(VARIANTS), st.integers(1, 3))
def test_units_change_nothing(scale, shift, variant, axes):
    points = np.random.default_rng(axes).random((25, axes))
    moved = sample_hopkins(points * scale + shift, variant, draws=60, seed=1)
    assert moved.mean() == pytest.approx(sample_hopkins(points, variant, draws=60, seed=1).mean(), abs=0.08)


def test_draws_fill_a_hull_evenly():
    corners = np.array([[0, 0], [3, 0], [0, 3], [0.1, 0.1]])
    draws = uniform_in_hull(corners, 4000, np.random.default_rng(1))
    assert draws.min() >= 0 and draws.sum(axis=1).max() <= 3
    assert draws.mean(axis=0) == pytest.approx([1, 1], abs=0.05)


def test_missing_values_are_refused():
    with pytest.raises(pc.InputError, match="no missing value"):
        hopkins(np.array([[1.0], [np.nan], [2.0]]))
