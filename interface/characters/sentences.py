"""Clusters, their test and a taxon's placement, in words."""

from typing import TYPE_CHECKING

from phylocause.data.names import counted
from phylocause.graphs.errors import listing
from phylocause.models.characters.partitions import LINKAGES
from phylocause.wording import branch_name, joined, listed_notes, number

if TYPE_CHECKING:
    from phylocause.characters.clusters import Clusters
    from phylocause.characters.placement import Placement
    from phylocause.characters.testing import ClusterTest

MEANING = (
    "A cluster is a group of similar taxa. It is no evidence of separate ancestry: descent along one tree makes "
    "clusters too."
)
NOT_VALID = (
    "The p-values of Cserhati et al. (2020) and of BDIST are not valid. They treat dependent pairs of taxa as "
    "independent, and test clusters that were chosen from the same data."
)
STEADY = 0.7
_TREES = {
    "given": "the given tree, with its branch lengths",
    "topology": "the given tree, with branch lengths fitted to the characters",
    "estimated": "a neighbour-joining tree of the distances, with branch lengths fitted to the characters",
}
_MOST_LISTED = 12


def filtering(clusters: "Clusters") -> str:
    spec, (n, m) = clusters._record.spec, clusters.matrix.shape
    counts = clusters.removed.groupby(["kind", "reason"], sort=False).size()
    if counts.empty:
        return f"All {n:,} taxa and {counted(m, 'character')} of {spec.matrix.source} were used."
    removed = [
        f"{count:,} {'taxa' if count > 1 and kind == 'taxon' else kind + 's' * (count > 1)} for {reason}"
        for (kind, reason), count in counts.items()
    ]
    return (
        f"From {spec.matrix.source}, {n:,} taxa and {counted(m, 'character')} were used. The limits ({spec.limits}) "
        f"removed {joined(removed)}."
    )


def clustering(clusters: "Clusters") -> str:
    recipe, widths = clusters._record.spec.recipe, clusters.choice_of_k()
    method = f"{recipe.method.capitalize()} linkage" if recipe.method in LINKAGES else recipe.method.upper()
    choice = f"the widest of any k from 2 to {widths.index[-1]}"
    if recipe.k:
        choice = f"and k was given; the widest is {widths.max():.2f}, at k = {widths.idxmax()}"
    elif widths.idxmax() == widths.index[-1] < len(clusters.labels) - 1:
        choice += ", so a larger max_k may give a wider one"
    return (
        f"{method.replace('KMEANS', 'K-means')} on the {recipe.on.replace('_', ' ')} gives {clusters.k} clusters. "
        f"Their mean silhouette is {clusters.taxa()['silhouette'].mean():.2f}, {choice}."
    )


def verdict(test: "ClusterTest") -> tuple[str, str]:
    row, p = test.table.loc["silhouette"], f"p = {test.p_value:.2g}"
    detail = (
        f"The widest mean silhouette is {row['observed']:.2f}. In {len(test.simulations):,} matrices simulated along "
        f"{_TREES[test._null.basis]}, it is {row['mean']:.2f} (95% range {row['low']:.2f} to {row['high']:.2f})."
    )
    if test.verdict == "consistent with one tree":
        if test._null.basis != "given":
            detail += (
                " Fitted branches stretch to span any gap between groups, so even unrelated groups give this answer. "
                "It shows that one tree can make such clusters, and is no evidence that one did."
            )
        return f"The taxa are no more clustered than one tree would make them ({p}).", detail
    return f"The taxa are more clustered than this tree and model would make them ({p}).", detail + (
        " That is no evidence of separate ancestry. Wrong branches or lengths, bursts of change, linked characters, "
        "characters chosen to tell groups apart, and a filter applied before reading can each have this effect."
    )


def about_test(test: "ClusterTest") -> list[str]:
    null = test._null
    paragraphs = [
        f"{NOT_VALID} The paper's test finds a significant cluster in {test.paper_false_alarms:.0%} of these "
        "simulations, each of which comes from one tree."
    ]
    if null.basis != "given" and test.verdict == "consistent with one tree":
        paragraphs.append("For a test that can reject, give a tree whose branch lengths come from other evidence.")
    return paragraphs + [f"In {null.failed:,} further simulations the filter left nothing."] * bool(null.failed)


def steadiness(clusters: "Clusters") -> str:
    shares = clusters._latest_stability().table.drop(columns=["cluster", "otherwise"]).min(axis=1).sort_values()
    rule = f"{STEADY:.0%} of the changed limits, of the other linkages and of the resampled matrices"
    if shares.min() >= STEADY:
        return f"Every taxon keeps its place in at least {rule}."
    moving = shares.index[shares < STEADY]
    return (
        f"Of {len(shares):,} taxa, {len(shares) - len(moving):,} keep their place in at least {rule}. "
        f"The least steady: {listing(moving)}."
    )


def cluster_paragraphs(clusters: "Clusters") -> list[str]:
    members = clusters.table()["taxa"]
    lines = [f"- Cluster {cluster}: {listing(taxa, 6)}" for cluster, taxa in members.head(_MOST_LISTED).items()]
    lines += [f"- and {len(members) - _MOST_LISTED} more"] * (len(members) > _MOST_LISTED)
    return [
        filtering(clusters),
        "\n".join([clustering(clusters), *lines]),
        MEANING,
        clusters._test.summary() if clusters._test else "To compare these with one tree's clusters, run .test().",
        steadiness(clusters) if clusters._stability else "",
        listed_notes(clusters.notes),
    ]


def cluster_methods(clusters: "Clusters") -> str:
    test = clusters._latest_test()
    return (
        "The distance between two taxa is the share of mismatches among the characters scored in both; cells match if "
        "they share a state, and inapplicable cells count as unscored. For the test, each variable character was "
        "simulated under the Mk model, with its own missing cells and number of states, at a rate drawn from four "
        f"gamma classes (shape {number(test._null.shape)}) given its data, and kept parsimony-informative or not as it "
        f"was. The filter, distances, clusters and choice of k were repeated on each matrix, with seed {test.seed}."
    )


def chance(probability: float) -> str:
    return "over 0.99" if probability > 0.995 else "under 0.01" if probability < 0.005 else f"{probability:.2f}"


def target_name(placement: "Placement", target: str | int) -> str:
    if isinstance(target, str):
        return target
    layout = placement._record.spec.layout
    return branch_name(layout, target) if placement.tree.rooted else f"the branch to {layout.clade(target).name}"


def placed(placement: "Placement") -> tuple[str, str]:
    branches, groups = placement._branches, placement._groups
    count = int(branches["in_95"].sum())
    headline = (
        f"{placement.taxon} most probably attaches to {target_name(placement, int(branches.index[0]))} "
        f"(probability {chance(branches['probability'].iloc[0])})."
    )
    detail = f"The 95% set holds {count:,} of the {len(branches):,} branches."
    if len(groups) > 1:
        likely = groups[groups["probability"] >= 0.005].head(5)
        parts = (
            f"{chance(row.probability)} for {row.Index}"
            + (f" ({chance(row.on_stem)} as its sister)" if row.on_stem >= 0.005 else "")
            for row in likely.itertuples()
        )
        detail += f" By group: {'; '.join(parts)}."
    if len(groups) == 3 and not placement.tree.rooted:
        detail += " The tree is unrooted, so a branch with one group on each side counts for neither."
    return headline, detail


def placement_limits(placement: "Placement") -> str:
    spec = placement._record.spec
    return (
        f"This rests on {counted(int((spec.data.further > 0).sum()), 'variable character')} scored in {spec.taxon}, "
        f"and on {_TREES[spec.basis]}. It takes that tree as true and the characters as independent, so linked or "
        "convergent characters make it too certain."
    )


def placement_paragraphs(placement: "Placement") -> list[str]:
    evidence = placement.evidence()["log_odds"]
    strongest = [f"{name} ({value:+.1f})" for name, value in evidence[evidence > 0.05].head(5).items()]
    target = target_name(placement, placement._favourite)
    return [
        " ".join(placed(placement)),
        f"The characters that add most to the log odds of {target}: {joined(strongest)}." if strongest else "",
        placement_limits(placement),
        listed_notes(placement.notes),
    ]


def placement_methods(placement: "Placement") -> str:
    record = placement._record
    priors = (f"log {name} ~ Normal({mean:.3g}, {sd:g})" for name, (mean, sd) in record.spec.priors.items())
    return (
        "Characters follow the Mk model conditioned on varying (Lewis 2001), in four gamma classes of rate, with "
        "unscored cells summed out. All branches are equally likely beforehand, as are all points on a branch; "
        f"{joined(priors)}. The posterior was found by importance sampling, from {len(record.weights):,} draws of the "
        f"rates ({record.ess:.0f} effective) with seed {placement.seed}."
    )
