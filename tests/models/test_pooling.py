import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import phylocause as pc
from phylocause.graphs.layout import lay_out
from phylocause.models.summaries import branch_table
from phylocause.models.trees.clades import CladeKeys, pooled_events
from phylocause.models.trees.rules import pooled_log_bf, pooled_log_bf_error, pooled_verdict
from support import small_study


def test_the_pooled_bayes_factor_is_the_odds_of_the_mean_probability():
    values, errors = np.array([-1.0, 2.0, 4.5]), np.array([0.03, 0.05, 0.1])
    assert pooled_log_bf(values) == pytest.approx(logit(expit(values).mean()))
    assert pooled_log_bf([900, 900]) == pytest.approx(900)
    noisy = logit(expit(np.random.default_rng(0).normal(values, errors, (20_000, 3))).mean(axis=1))
    assert pooled_log_bf_error(values, errors) == pytest.approx(noisy.std(), rel=0.025)


@pytest.mark.parametrize(
    ("counts", "is_found", "expected"),
    [
        ({"replicated": 6, "singular": 4}, True, "replicated"),
        ({"replicated": 6, "singular": 4}, False, "singular"),
        ({"replicated": 5, "singular": 5}, True, "singular"),
        ({"replicated": 10}, False, "unsupported"),
        ({"replicated": 4, "singular": 2, "unsupported": 4}, True, "unsupported"),
        ({"untested": 10}, True, "untested"),
        ({"replicated": 9, "unconverged": 1}, True, "unconverged"),
    ],
)
def test_the_pooled_verdict(counts, is_found, expected):
    assert pooled_verdict([verdict for verdict, count in counts.items() for _ in range(count)], is_found) == expected


def event_table(newick, chances):
    layout = lay_out(pc.Tree.from_newick(newick))
    names = ["".join(sorted(layout.clade(node))) for node in range(layout.n_nodes)]
    probability, jump = np.transpose([chances.get(name, (0.0, 0.0)) for name in names])
    return branch_table(layout, probability, **{"jump[y]": jump})


def test_an_event_at_the_root_is_the_same_as_one_on_the_other_side_of_that_split():
    tables = {
        0: event_table("((a:1,b:1):2,((c:1,d:1):1,e:2):1);", {"ab": (0.9, -2.0), "cd": (0.4, 1.0)}),
        1: event_table("(a:4,(b:3,((c:1,e:1):1,d:2):1):1);", {"cde": (0.6, 3.0)}),
        2: event_table("(b:4,(a:3,((c:1,d:1):1,e:2):1):1);", {"cde": (0.3, 3.0), "cd": (0.2, 4.0)}),
    }
    events = pooled_events(tables, CladeKeys(list("abcde")), joins_root=True)
    events.index = ["".join(sorted(clade)) for clade in events["clade"]]
    assert set(events.index) == {*"abcde", "cde", "cd", "ce"}
    columns = ["probability", "support", "probability_if_present", "jump[y]"]
    assert events.loc["cde", columns].tolist() == pytest.approx([0.6, 1.0, 0.6, 2.5])
    assert events.loc["cd", columns].tolist() == pytest.approx([0.2, 2 / 3, 0.3, 2.0])
    apart = pooled_events(tables, CladeKeys(list("abcde")), joins_root=False)
    assert apart["probability"].head(2).tolist() == pytest.approx([0.3, 0.3])


def sample_of(count, n_tips=20):
    one = small_study(n_tips)
    return pc.Study([pc.simulate.yule(n_tips, seed=seed) for seed in range(count)], one.traits)


def test_pgls_follows_rubins_rules():
    study = sample_of(4)
    rows = pd.DataFrame(
        [pc.pgls(pc.Study(tree, study.traits), "y ~ x", process="bm").coefficients.loc["x"] for tree in study.trees]
    )
    within, between = np.mean(rows["se"] ** 2), 1.25 * np.var(rows["estimate"], ddof=1)
    old, observed = 3 * (1 + within / between) ** 2, 19 / 21 * 18 * within / (within + between)
    law = stats.t(old * observed / (old + observed), rows["estimate"].mean(), np.sqrt(within + between))
    fit = pc.pgls(study, "y ~ x", process="bm")
    pooled = fit.coefficients.loc["x", ["estimate", "low", "high", "p_value"]]
    assert pooled.tolist() == pytest.approx([law.median(), *law.interval(0.95), 2 * law.cdf(0)])
    assert pc.aic_weights({"x": fit, "none": pc.pgls(study, "y", process="bm")}).index[0] == "x"
    with pytest.raises(pc.InputError, match="other"):
        pc.aic_weights([fit, pc.pgls(study.on_trees([0]), "y ~ x")])


def test_copies_of_one_tree_give_its_own_classical_results():
    one = pc.example("bonyfish")
    twice = pc.Study([one.tree] * 2, one.traits)
    own, pooled = (pc.mk_ml(study, "paternal_care").rates() for study in (one, twice))
    assert pooled["estimate"].tolist() == pytest.approx(own["estimate"].tolist(), nan_ok=True)
    assert (pooled["high"] / pooled["low"]).iloc[1] == pytest.approx((own["high"] / own["low"]).iloc[1])


def test_a_large_sample_is_thinned_evenly():
    with pytest.warns(pc.InputWarning, match="Of the 399 trees, 200 were used"):
        fit = pc.pgls(sample_of(399, 8), "y ~ x", process="bm")
    assert list(fit.fits) == list(range(0, 399, 2))
