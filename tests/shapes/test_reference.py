"""Every value from R's geomorph, shapes, MASS and phytools."""

import warnings

import numpy as np
import pandas as pd
import pytest

import phylocause as pc
from phylocause.data.shapes.geometry import rotate_onto
from phylocause.data.shapes.sliding import read_sliding
from phylocause.data.shapes.splines import bending_energy_matrix
from shape_cases import FOLDER, aligned, assert_close, expected, needs_reference

pytestmark = [needs_reference, pytest.mark.filterwarnings("ignore::phylocause.InputWarning")]
GROUPED = ["plethodon", "apes", "guenons"]
QUICK = {"permutations": 0, "bootstrap": 0}


@pytest.mark.parametrize("case", [*GROUPED, "hummingbirds", "scallops", "plethspecies"])
def test_alignment(case):
    shapes, wanted = aligned(case), expected(case)
    gpa, pca = wanted["gpa"], shapes.pca()
    assert list(shapes.coordinates.shape) == wanted["shape"]
    assert_close(shapes.centroid_size, gpa["centroid_size"])
    assert_close(pca.variances.sum(), gpa["total_variance"])
    assert_close(pca.variances[:10], gpa["pc_variances"])
    assert_close(pca.scores.abs().iloc[:6, :2], gpa["abs_pc_scores"])
    assert_close(shapes.aligned.var(axis=0, ddof=1).sum(), gpa["total_variance_unprojected"])
    assert_close(rotate_onto(shapes.consensus, np.array(gpa["consensus"])), gpa["consensus"])
    assert_close(shapes.distances().iloc[:6, :6], gpa["tangent_distances"])
    assert_close(shapes.distances("rho").iloc[:6, :6], wanted["pairwise"]["rho"])
    full = shapes.full()
    assert_close(100 * full.pca().proportions[:3], wanted["full_gpa"]["pc_percent"])
    assert_close(np.sqrt((full.rho**2).mean()), wanted["full_gpa"]["rms_rho"])


@pytest.mark.parametrize("case", GROUPED)
def test_warps_and_missing_points(case):
    warps, wanted = aligned(case).warps(), expected(case)
    assert_close(warps.eigenvalues, wanted["warps"]["eigenvalues"])
    assert_close(warps.partial.var(axis=0, ddof=1).sum(axis=1), wanted["warps"]["partial_warp_variances"])
    assert_close(warps.uniform.var(axis=0, ddof=1).sum(), wanted["warps"]["uniform_variance"])
    assert_close(warps.bending_energy[:6], wanted["warps"]["bending_energy"])
    points, gaps = (
        aligned(case).raw.coordinates.copy(),
        tuple(np.transpose(wanted["missing"]["deleted_specimen_landmark"]) - 1),
    )
    points[gaps] = np.nan
    assert_close(pc.shapes.estimate_missing(points).coordinates[gaps], wanted["missing"]["estimated"])


@pytest.mark.parametrize("case", ["hummingbirds", "scallops"])
@pytest.mark.parametrize("criterion", ["bending_energy", "procrustes"])
def test_sliding(case, criterion):
    wanted, sliders, raw = expected(case), pd.read_csv(FOLDER / case / "sliders.csv"), aligned(case).raw
    reference, specimen = (np.array(wanted["one_step"][name]) for name in ("reference", "specimen"))
    [slid] = read_sliding(criterion, sliders, None, raw.coordinates.shape).step(specimen[None], reference)
    assert_close(slid, wanted["one_step"][f"after_{criterion}"])
    if criterion == "bending_energy":
        energies = [
            np.trace((s - reference).T @ bending_energy_matrix(reference) @ (s - reference)) for s in (specimen, slid)
        ]
        assert_close(energies, wanted["one_step"]["energy_before_after"])
    for key, surfaces in (("iterated", None), ("iterated_with_surface", range(17, 47))):
        if key in wanted:
            slid = pc.procrustes(
                raw, slide=criterion, sliders=FOLDER / case / "sliders.csv", surfaces=surfaces, recenter=False
            )
            assert_close(slid.pca().variances.sum(), wanted[key][criterion]["total_variance"], 0.1)
            assert_close(slid.align(raw).coordinates, slid.coordinates)


def assert_anova(table, wanted):
    assert_close(table["df"], wanted["df"])
    assert_close(table["SS"], wanted["SS"])
    assert_close(table["R2"][:-2], wanted["R2"])
    assert_close(table["F"][:-2], wanted["F"])
    # Both have 999 permutations.
    p = np.array(wanted["p_permutation"])
    assert (abs(table["p_permutation"][:-2] - p) <= 4 * np.sqrt(2 * p * (1 - p) / 999)).all()


def assert_wilks(row, wanted):
    for ours, theirs in zip(
        row[["wilks", "wilks_F", "wilks_df1", "wilks_df2"]], [wanted["wilks"], wanted["F"], *wanted["df"]], strict=True
    ):
        assert_close(ours, theirs)
    assert_close(np.log(row["p_wilks"]), np.log(wanted["p"]))


@pytest.mark.parametrize("case", GROUPED)
def test_regression_and_slopes(case):
    shapes, wanted = aligned(case), expected(case)
    fit = pc.shapes.regression(shapes, pcs=wanted["n_pcs"], bootstrap=0, seed=1)
    assert_anova(fit.table, wanted["regression"])
    assert fit.table.iloc[0][["goodall_df1", "goodall_df2"]].tolist() == wanted["regression"]["goodall_df"]
    assert_close(np.linalg.norm(fit.coefficients[1]), wanted["regression"]["slope_norm"])
    slopes = pc.shapes.mancova(shapes, "group", pcs=wanted["n_pcs"], bootstrap=0, seed=1)
    assert_anova(slopes.table, wanted["slopes"])
    assert list(slopes.angles) == wanted["groups"]
    assert_close(slopes.slope_lengths["length"], wanted["slopes"]["slope_norms"])
    assert_close(slopes.angles, wanted["slopes"]["angles_degrees"])
    for place, term in enumerate(("size", "group_after_size", "interaction")):
        assert_wilks(slopes.table.iloc[place], wanted["manova"][term])


@pytest.mark.parametrize("case", GROUPED)
def test_canonical_variates_and_standardising(case):
    whole = expected(case)
    for wanted in (whole["cva"], *whole["standardised"]):
        shapes = aligned(case)
        if "log_size" in wanted:
            shapes = pc.shapes.standardize(shapes, "group", size=np.exp(wanted["log_size"]))
        cva = pc.shapes.cva(shapes, "group", pcs=whole["n_pcs"])
        assert_wilks(cva.test, wanted)
        if "log_size" not in wanted:  # afterwards, only CVA takes the slopes as exact
            assert_wilks(pc.shapes.manova(shapes, "group", pcs=whole["n_pcs"], **QUICK).table.iloc[0], wanted)
        assert_close(cva.test[["chi2", "chi2_df"]], [wanted["bartlett_chi2"], wanted["chi2_df"]])
        assert_close(cva.distances, wanted["mean_distances"])
        for name in ("eigenvalues", "mahalanobis"):
            assert_close(getattr(cva, name), wanted[name])
        for name in ("confusion", "confusion_leave_one_out"):  # R's have the truth in columns
            assert_close(getattr(cva, name).T, wanted[name])


@pytest.mark.parametrize("case", ["plethspecies", "primates"])
def test_shapes_on_trees(case):
    wanted = expected(case)
    if case == "primates":
        folder = FOLDER.parent / "discriminant" / "primates"
        study = pc.read(folder / "tree.nwk", folder / "data.csv")
        response, x = ["log_orbit_area", "log_optic_foramen_area"], "log_skull_length"
        first = pd.read_csv(folder / "data.csv").iloc[:6, 0]
    else:
        study = pc.shapes.study(FOLDER / case / "tree.nwk", aligned(case))
        response, x, first = "shape", "log(size)", aligned(case).names[:6]
    signal = pc.shapes.kmult(study, response, seed=1)
    assert_close(signal.K, wanted["kmult"]["K"])
    assert signal.p < 0.03
    fit = pc.shapes.pgls(study, x, response=response, bootstrap=0, seed=1)
    assert_anova(fit.table, wanted["pgls"])
    assert_close(fit.lengths["length"].iloc[0], wanted["pgls"]["slope_norm"])
    for method in ("phylogenetic_pca", "paca"):
        found = getattr(pc.shapes, method)(study, response)
        assert_close(found.variances[:5], wanted[method]["d"])
        assert_close(found.proportions[:5], wanted[method]["proportion"])
        assert_close(found.scores.loc[first].abs().iloc[:, :2], wanted[method]["abs_scores"])


def assert_points(landmarks, wanted):
    assert list(landmarks.coordinates.shape) == wanted["shape"]
    np.testing.assert_allclose(landmarks.coordinates[0, :2], wanted["first_two_landmarks"], rtol=1e-8)
    np.testing.assert_allclose(landmarks.coordinates[-1, -1], wanted["last_landmark_of_last"], rtol=1e-8)
    np.testing.assert_allclose(np.nansum(landmarks.coordinates), wanted["sum_of_coordinates"], rtol=1e-8, atol=1e-9)
    assert list(landmarks.point_names if "coordinate_system" in wanted else landmarks.names)[:5] == wanted["first_ids"]


@pytest.mark.parametrize("file", list(expected("files")) if FOLDER.is_dir() else [])
def test_files(file):
    wanted, path = expected("files")[file], FOLDER / "files" / file
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        landmarks = pc.read_landmarks(path, scale=False)
    assert_points(landmarks, wanted)
    if "coordinate_system" in wanted:
        assert landmarks.table["coordinate_system"].item() == wanted["coordinate_system"]
    if "label_names" in wanted:
        assert landmarks.table.iloc[0].to_dict() == dict(
            zip(wanted["label_names"], wanted["first_labels"], strict=True)
        )
        # geomorph loses the last line of a file that ends in its wireframe.
        assert len(landmarks.wireframe) - 1 == wanted["wireframe_edges"]
        assert landmarks.wireframe[-1].tolist() == list(map(int, path.read_text().split()[-2:]))
    if "scaled" in wanted:
        with pytest.warns(pc.InputWarning, match="SCALE.*Brauckmann"):
            assert_points(pc.read_landmarks(path), wanted["scaled"])
        np.testing.assert_array_equal(landmarks.table["scale"], np.array(wanted["scale"], float))
        assert (np.argwhere(np.isnan(landmarks.coordinates[..., 0])) + 1).tolist() == wanted["missing_specimen_point"]
        assert len(landmarks.sliders) == sum(wanted["curve_points"]) - 2 * len(wanted["curve_points"])
        assert landmarks.sliders[0, 0] == wanted["fixed_landmarks"] + 1
