"""The reports of clusters, of a placement, and of several matrices."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import networkx as nx
import pandas as pd
from matplotlib.figure import Figure

from phylocause.characters import figures, sentences
from phylocause.characters.network import network_figure
from phylocause.graphs.errors import listing
from phylocause.report.page import Block, Bullets, Callout, Page, Paragraph, Picture, Table
from phylocause.report.parts import clade_text, software

if TYPE_CHECKING:
    from phylocause.characters.clusters import Clusters
    from phylocause.characters.placement import Placement

_MOST_ROWS = 200
_CAPTIONS = {
    "heatmap": "Proximity is the share of characters in which two taxa match. The strip and numbers mark the clusters.",
    "test": "Left: the test's statistic. Right: the mean silhouette at each k, over its 95% range in the simulations.",
    "silhouettes": "A width near 1 is a taxon far nearer its own cluster than the next; a negative one is the reverse.",
    "stability": "Each variant is cut into the same number of clusters.",
    "mds": "Classical scaling of the distances, with each cluster's number at its centre.",
    "stress": "How far distances in the first axes depart from the character distances. It need not keep falling.",
    "correlations": "Pearson's r between two taxa's distances to all taxa, as BDIST computes it.",
}


def _table(frame: pd.DataFrame, caption: str = "") -> Table:
    shown = frame.head(_MOST_ROWS).reset_index().astype(object)
    shown = shown.rename(columns=lambda name: name.replace("_", " ").capitalize())
    return Table(shown, caption + f" The first {_MOST_ROWS} of {len(frame):,} rows." * (len(frame) > _MOST_ROWS))


def _to_three_places(frame: pd.DataFrame) -> pd.DataFrame:
    shares = frame.select_dtypes(float).map(lambda share: "<0.001" if 0 < share < 0.0005 else f"{share:.3f}")
    return frame.assign(**shares)


def cluster_page(clusters: "Clusters", brief: bool) -> Page:
    def picture(kind: str) -> Picture:
        return Picture(figures.CLUSTER_FIGURES[kind](clusters, Figure), _CAPTIONS[kind])

    title, subtitle = f"Clusters of similar taxa in {clusters.matrix.source}", software(clusters.versions)
    table, test = clusters.table(), clusters._test if brief else clusters._latest_test()
    listed = table.drop(columns="p_not_valid").assign(taxa=table["taxa"].map(", ".join))
    found: list[Block] = [Paragraph(sentences.filtering(clusters)), Paragraph(sentences.clustering(clusters))]
    found.append(_table(listed, "Proximities among each cluster's taxa, and their mean to the taxa outside it."))
    untested = "Not yet tested.", "To compare these with one tree's clusters, run .test()."
    opening: list[Block] = [Callout("", *(sentences.verdict(test) if test else untested)), Paragraph(sentences.MEANING)]
    if brief or test is None:
        return Page(title, subtitle, [("", [*opening, *found, Bullets(clusters.notes)])])
    steady, removed = clusters._latest_stability(), clusters.removed.set_index("kind")
    tendency = "Mean, low and high are from the simulations. The verdict rests on the silhouette alone."
    paper = table.loc[table["p_not_valid"].notna(), ["size", "p_not_valid"]]
    per_taxon = clusters.taxa().join(steady.table.drop(columns="cluster"))
    sections: dict[str, list[Block]] = {
        "": opening,
        "Clusters": [*found, picture("heatmap"), picture("silhouettes")],
        "Would one tree make such clusters?": [
            *(picture("test"), _table(test.table, tendency)),
            *map(Paragraph, sentences.about_test(test)),
        ],
        "Stability": [
            *(Paragraph(sentences.steadiness(clusters)), picture("stability")),
            _table(per_taxon, "Relevance is the share of a taxon's cells that are scored."),
        ],
        "Scaling and distance correlation": list(map(picture, ("mds", "stress", "correlations"))),
        "The paper's p-values, which are not valid": [Paragraph(sentences.NOT_VALID), _table(paper)],
        "Removed by the limits": [_table(removed)] if len(removed) else [],
        "Dropped or assumed": [Bullets(clusters.notes)] if clusters.notes else [],
        "Methods": [Paragraph(sentences.cluster_methods(clusters))],
    }
    return Page(title, subtitle, list(sections.items()))


def placement_page(placement: "Placement", brief: bool) -> Page:
    branches = placement._branches.query("in_95").drop(columns="in_95").pipe(_to_three_places)
    by_group = "On stem is the part in which the taxon is sister to the whole group. Error is the Monte Carlo error."
    opening: list[Block] = [Callout("", *sentences.placed(placement)), Paragraph(sentences.placement_limits(placement))]
    groups = _to_three_places(placement._groups).assign(taxa=[listing(taxa, 4) for taxa in placement._groups["taxa"]])
    opening += [_table(groups, by_group)] * (len(groups) > 1)
    sections = {"": opening}
    if not brief:
        evidence = placement.evidence()
        strongest = evidence[evidence["log_odds"].abs().rank(method="first", ascending=False) <= 20]
        sections["Branches"] = [
            Picture(figures.placement_tree(placement, Figure), "The 95% set of branches is coloured."),
            _table(branches.assign(clade=branches["clade"].map(clade_text)), "The 95% set."),
        ]
        sections["The characters that carry the evidence"] = [
            Picture(figures.evidence(placement, Figure), "How far the log odds fall when one character is left out."),
            _table(strongest),
        ]
        sections["Methods"] = [Paragraph(sentences.placement_methods(placement))]
    sections["Dropped or assumed"] = [Bullets(placement.notes)] if placement.notes else []
    return Page(f"The placement of {placement.taxon}", software(placement.versions), list(sections.items()))


def network_page(results: "Mapping[str, Clusters]", graph: nx.Graph, agreement: pd.DataFrame) -> Page:
    verdicts = [f"{name}: {sentences.verdict(own._latest_test())[0]}" for name, own in results.items()]
    blocks: list[Block] = [
        Paragraph(sentences.MEANING),
        Bullets(verdicts),
        Picture(network_figure(graph, Figure), "A line joins taxa that share a cluster; it is thicker the more often."),
        _table(agreement.set_index("first"), "Agreement on the taxa that two matrices share."),
    ]
    return Page("Clusters across matrices", software(next(iter(results.values())).versions), [("", blocks)])
