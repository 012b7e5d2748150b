import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phylocause as pc
from shape_cases import apes, assert_close, invented, labelled, scattered

pytestmark = pytest.mark.filterwarnings("ignore::phylocause.InputWarning")
SLIDERS = [[1, 2, 3], [2, 3, 4]]


@given(
    st.integers(3, 9),
    st.integers(7, 10),
    st.sampled_from([2, 3]),
    st.sampled_from([None, "bending_energy", "procrustes"]),
    st.integers(0, 999),
)
def test_position_size_orientation_and_order_change_nothing(n, p, k, slide, seed):
    rng, points = np.random.default_rng(seed), invented(n, p, k, seed)
    options, order = {"slide": slide, "sliders": SLIDERS} if slide else {}, rng.permutation(n)
    shapes, moved = pc.procrustes(points, **options), pc.procrustes(scattered(points, rng)[order], **options)
    assert_close(moved.coordinates, shapes.coordinates[order])
    assert_close(moved.pca().scores, shapes.pca().scores.iloc[order], 1e-4)
    assert_close(shapes.align(scattered(points, rng)).coordinates, shapes.coordinates)
    # The warps and the uniform component are a rotation of the tangent coordinates.
    scores = shapes.warps().scores
    assert scores.shape[1] == shapes.dimension
    assert_close((scores**2).sum(axis=1), ((shapes.coordinates - shapes.consensus) ** 2).sum(axis=(1, 2)))


def test_sliding_forgets_the_spacing_of_points_only_if_specimens_are_centred_again():
    even = np.linspace(0, 1, 14)
    spacings = [even + bias * np.sin(np.pi * even) for bias in (0, 0.01, 0.02)]
    points = [[*np.column_stack([t, 0.3 * np.sin(np.pi * t)]), (0.3, -0.1), (0.7, -0.1)] for t in spacings]
    sliders = np.arange(12)[:, None] + [1, 2, 3]
    centred, plain = (pc.procrustes(points, sliders=sliders, recenter=own).pca().variances[0] for own in (True, False))
    assert centred < 0.01 * plain


@pytest.mark.parametrize("k", [2, 3])
def test_a_spline_restores_the_points_of_a_sheared_specimen(k):
    points = invented(5, 8, k, noise=0)
    points[0] = points[0] @ (np.eye(k) + 0.3 * np.eye(k, k=1)) + 4
    gappy = points.copy()
    gappy[0, [2, 5]] = np.nan
    assert_close(pc.shapes.estimate_missing(gappy).coordinates, points)
    assert_close(
        pc.procrustes(points[1:]).align(gappy[0]).coordinates, pc.procrustes(points[1:]).align(points[0]).coordinates
    )


def test_swaps_and_mirror_images_are_named_and_real_skulls_are_not():
    assert apes().suspects().empty
    points = apes().raw.coordinates.copy()
    points[3, [2, 4]] = points[3, [4, 2]]
    points[9] *= [-1, 1]
    with pytest.warns(pc.InputWarning) as caught:
        found = pc.procrustes(points).suspects()
    assert found[["problem", "points"]].T.to_dict("list") == {"10": ["mirrored", ()], "4": ["swapped", (3, 5)]}
    assert "3 and 5 of '4'" in str(caught[1].message)


@pytest.mark.parametrize("k", [2, 3])
def test_reflecting_repairs_even_many_mirror_images(k):
    points = invented(21, 8, k)
    mixed = np.concatenate([points[:10] * np.r_[-1, np.ones(k - 1)], points[10:]])
    repaired = pc.procrustes(scattered(mixed, np.random.default_rng(1)), reflect=True)
    assert_close(repaired.coordinates, pc.procrustes(points).coordinates)
    assert_close(repaired.align(mixed[0]).coordinates[0], repaired.coordinates[0])


@pytest.mark.parametrize(
    ("value", "message"),
    [(7.0, "All points of specimen 's2' coincide"), (np.inf, "'s2' has an infinite"), (np.nan, "'s2' has under 4")],
)
def test_a_specimen_without_a_shape_is_named(value, message):
    points = invented()
    points[2] = value
    with pytest.raises(pc.InputError, match=message), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        pc.procrustes(labelled(points))


def test_arrays_that_are_not_landmarks():
    with pytest.raises(pc.InputError, match="'3' has 6"):
        pc.procrustes([*invented(2), invented(1, 6)[0]])
    with pytest.raises(pc.InputError, match="transpose"):
        pc.procrustes(invented().transpose(1, 2, 0))
    with pytest.raises(pc.InputError, match="differ in length"):
        pc.procrustes(invented(), sliders=[[1, 2, 3], [2, 3]])
    with pytest.raises(pc.InputError, match="from 1 to 7"):
        pc.procrustes(invented(), sliders=[[0, 1, 2]])
