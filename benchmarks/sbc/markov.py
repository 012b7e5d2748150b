"""Mk models and the correlation test, by a matrix exponential on each branch, under their default priors."""

import itertools

import numpy as np
from scipy.linalg import expm
from scipy.special import expit

import phylocause as pc
from sbc.ranks import SHORT, draws_of, ranks_among, ranks_of_choice
from sbc.trees import branch_by_length, default_rates, ranks_of_likeliest, study_of, uneven_tree

STATES = np.array(["a", "b", "c"])
# Whether x's rates depend on y and y's on x, and the model's prior.
PAGEL = {
    "independent": (False, False, 1 / 2),
    "x -> y": (False, True, 1 / 6),
    "y -> x": (True, False, 1 / 6),
    "mutual": (True, True, 1 / 6),
}


def evolve(tree, rates, rng, event=None, clade_rates=None):
    """The tips' states. At the start of the branch `event` the state is redrawn, and the clade has its own rates."""
    states, in_clade = [rng.integers(len(rates))], [False]
    for node in range(1, tree.n_nodes):
        in_clade.append(node == event or in_clade[tree.parent[node]])
        own = clade_rates if in_clade[node] else rates
        start = rng.integers(len(rates)) if node == event else states[tree.parent[node]]
        chances = expm((own - np.diag(own.sum(axis=1))) * tree.length[node])[start].clip(0)
        states.append(rng.choice(len(rates), p=chances / chances.sum()))
    return np.array(states)[tree.tip_nodes]


def joint(of_x, of_y):
    """Rates among the states 2 x + y, from each trait's rate of leaving as [the other's state, its own]."""
    rates = np.zeros((2, 2, 2, 2))
    for x, y in itertools.product(range(2), repeat=2):
        rates[x, y, 1 - x, y], rates[x, y, x, 1 - y] = of_x[y, x], of_y[x, y]
    return rates.reshape(4, 4)


def leaving(tree, is_dependent, rng):
    return np.broadcast_to(default_rates(tree, (1 + is_dependent, 2), rng), (2, 2))


def fit_mk(tree, tips, rng, **options):
    return pc.mk(study_of(tree, y=STATES[tips]), "y", seed=rng, max_thinning=2, **options, **SHORT)


def by_key(name, rates):
    pairs = itertools.permutations(range(len(rates)), 2)
    return {f"{name}[y: {STATES[old]} -> {STATES[new]}]": rates[old, new] for old, new in pairs}


def three_states(rng):
    tree = uneven_tree(rng)
    tips = evolve(tree, rates := default_rates(tree, (3, 3), rng), rng)
    return len(set(tips)) == 3 and ranks_among(by_key("rate", rates), draws_of(fit_mk(tree, tips, rng)), rng)


def hidden_classes(rng):
    tree = uneven_tree(rng)
    of_class, of_y = leaving(tree, False, rng), leaving(tree, True, rng)
    tips = evolve(tree, joint(of_class, of_y), rng) % 2
    if not np.ptp(tips):
        return None
    order, truth = np.argsort(np.log(of_y).mean(axis=1)), {}
    for own, (name, other) in zip(order, itertools.permutations(["slow", "fast"]), strict=True):
        truth[f"rate[y: a -> b | class(y)={name}]"], truth[f"rate[y: b -> a | class(y)={name}]"] = of_y[own]
        truth[f"rate[class(y): {name} -> {other}]"] = of_class[0, own]
    return ranks_among(truth, draws_of(fit_mk(tree, tips, rng, rate_classes=2)), rng)


def one_event(rng):
    tree = uneven_tree(rng)
    (rates, clade_rates), nodes = default_rates(tree, (2, 2, 2), rng), branch_by_length(tree, rng, rng.integers(2))
    tips = evolve(tree, rates, rng, *nodes, clade_rates=clade_rates)
    if not np.ptp(tips):
        return None
    fit = fit_mk(tree, tips, rng, events=True)
    truth = by_key("rate", rates) | by_key("clade_rate", clade_rates) | {"n_events": len(nodes)}
    return ranks_among(truth, draws_of(fit), rng) | ranks_of_likeliest(fit.events(), tree, nodes, rng)


def correlation(rng):
    tree, name = uneven_tree(rng), rng.choice(list(PAGEL), p=[prior for *_, prior in PAGEL.values()])
    rates, clade_rates = (joint(*(leaving(tree, own, rng) for own in PAGEL[name][:2])) for _ in range(2))
    nodes = branch_by_length(tree, rng, rng.integers(2))
    x, y = np.divmod(evolve(tree, rates, rng, *nodes, clade_rates=clade_rates), 2)
    if not (np.ptp(x) and np.ptp(y)):
        return None
    test = pc.correlation_test(study_of(tree, x=STATES[x], y=STATES[y]), "x", "y", seed=rng, **SHORT)
    weights = test.table["weight"].dropna()
    return (
        ranks_of_choice("model", weights.index.get_loc(name + " + event" * len(nodes)), weights, rng)
        | ranks_of_choice("dependence", int(name != "independent"), expit([-test.log_bf, test.log_bf]), rng)
        | ranks_of_likeliest(test.events(), tree, nodes, rng)
    )
