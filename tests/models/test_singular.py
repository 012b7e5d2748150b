import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import halfnorm, multivariate_normal

import phylocause as pc
from support import assert_mean


def test_the_bayes_factor_matches_dense_integration():
    study = pc.simulate.worst_case(4.0, clade_size=4, shape="yule", seed=2)
    tree, traits, sigmas = study.tree, study.traits, np.linspace(0.005, 9, 900)

    def standard(values):
        return np.asarray((values - values.mean()) / values.std(ddof=1))

    def evidence(column):
        shared = 100 + np.outer(standard(column), standard(column))
        densities = [multivariate_normal.logpdf(standard(traits["y"]), cov=shared + s**2 * np.eye(8)) for s in sigmas]
        return logsumexp(densities + halfnorm.logpdf(sigmas, scale=2))

    events = [evidence(np.isin(tree.tips, tree.tips_below(node)) * 1.0) for node in range(1, tree.n_nodes)]
    expected = evidence(traits["x"]) - logsumexp(events, b=tree.length[1:] / tree.total_length)
    assert pc.singular_vs_regression(study, "x", "y").log_bf == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_each_model_wins_on_its_own_data(slope):
    tree = pc.simulate.two_clades(20)
    jumps = [(tree.tips[20:], {"x": 8.0, "y": 0.0 if slope else 8.0})]
    studies = [
        pc.simulate.traits(tree, "x -> y", {"x -> y": slope}, process="iid", jumps=jumps, seed=s) for s in range(40)
    ]
    results = [pc.singular_vs_regression(study, "x", "y", seed=1) for study in studies]
    assert np.mean([(result.log_bf > 0) == bool(slope) for result in results]) > 0.85
    study, result = studies[0], results[0]
    top = result.events().iloc[0]
    assert top["probability"] > 0.99
    y = study.traits["y"]
    difference = y[list(top["clade"])].mean() - y.drop(list(top["clade"])).mean()
    assert_mean(result.idata.posterior["jump"], difference, 0.002 * abs(difference))
    assert result.idata.posterior["slope"].mean() == pytest.approx(np.polyfit(study.traits["x"], y, 1)[0], abs=0.01)
