import numpy as np
import pytest
from scipy.stats import norm

from phylocause.inference.marginal import Annealing


@pytest.mark.parametrize(("datum", "sd"), [(0.5, 1.0), (30.0, 0.01)])
def test_the_evidence_and_its_error_match_a_closed_form_even_far_in_the_tail(datum, sd):
    """A Normal(0, 5) mean and one datum, whose power posteriors are normal."""
    rng = np.random.default_rng(0)

    def sample(power, draws):
        precision = power / sd**2 + 1 / 25
        return norm.logpdf(datum, rng.normal(power * datum / sd**2 / precision, precision**-0.5, (4, draws)), sd)

    estimates = [Annealing(sample).estimate(0.04, 10**6) for _ in range(25)]
    assert max(estimate.error for estimate in estimates) < 0.06
    z = [(estimate.value - norm.logpdf(datum, 0, np.hypot(5, sd))) / estimate.error for estimate in estimates]
    assert abs(np.mean(z)) < 0.9
    assert 0.55 < np.std(z) < 1.7
