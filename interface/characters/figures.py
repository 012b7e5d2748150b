"""Plots of clusters, their test and a taxon's placement."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phylocause.characters.sentences import chance, target_name
from phylocause.models.characters.scaling import row_correlations
from phylocause.plots.style import BLUE, FAINT, GREY, INK, PALETTE, RED, NewFigure, dots, plain, tidy, titled
from phylocause.plots.tree import draw_tree, label_tips, tree_height

if TYPE_CHECKING:
    from phylocause.characters.clusters import Clusters
    from phylocause.characters.placement import Placement
    from phylocause.characters.testing import ClusterTest

_MOST_NAMES = 80


def _colours(labels: Any) -> np.ndarray:
    return PALETTE[1:][(np.asarray(labels) - 1) % (len(PALETTE) - 1)]


def taxon_label(taxon: str) -> str:
    return plain(taxon.replace("_", " "), 28)


def _name_rows(axes: Axes, names: list[str]) -> None:
    is_roomy = len(names) <= _MOST_NAMES
    axes.set_yticks(range(len(names) * is_roomy), names if is_roomy else [])
    axes.tick_params(axis="y", labelsize=7, length=0)


def _height(n: int) -> float:
    return max(3.4, 0.125 * n + 1.2) if n <= _MOST_NAMES else 7.0


def _hierarchy(clusters: "Clusters") -> tuple[np.ndarray, np.ndarray]:
    """The taxa in the dendrogram's order, and its lines as (height, row)."""
    from scipy.cluster.hierarchy import leaves_list

    record = clusters._record
    merges = record.spec.recipe.merges(record.distances[np.ix_(record.order, record.order)])
    leaves, lines = leaves_list(merges), []
    places = [(0.0, row) for row in np.argsort(leaves)]
    for a, b, height, _ in merges:
        first, second = places[int(a)], places[int(b)]
        lines.append([first, (height, first[1]), (height, second[1]), second])
        places.append((height, (first[1] + second[1]) / 2))
    return record.order[leaves], np.array(lines)


def _square(clusters: "Clusters", new: NewFigure, values: np.ndarray, name: str, **style: Any) -> Figure:
    (order, lines), n = _hierarchy(clusters), len(values)
    height = max(_height(n), 4.6)
    figure = titled(new, [], min(height + 2.6, 11), height)
    tree, strip, main = figure.subplots(1, 3, width_ratios=(5, 0.6, 22), gridspec_kw={"wspace": 0})
    tree.add_collection(LineCollection(list(lines), colors=INK, linewidths=0.8))
    tree.set(xlim=(1.03 * lines[..., 0].max(), 0), ylim=(n - 0.5, -0.5))
    labels = clusters.labels.iloc[order]
    strip.imshow(_colours(labels)[:, None], aspect="auto", interpolation="nearest")
    tree.axis("off")
    strip.axis("off")
    image = main.imshow(values[np.ix_(order, order)], aspect="auto", interpolation="nearest", **style)
    main.set_xticks([])
    main.yaxis.tick_right()
    _name_rows(main, [f"{label}  {taxon_label(str(taxon))}" for taxon, label in labels.items()])
    bar = figure.colorbar(image, ax=main, location="bottom", shrink=0.5, aspect=30, pad=0.02)
    bar.set_label(name, fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return figure


def heatmap(clusters: "Clusters", new: NewFigure) -> Figure:
    return _square(clusters, new, 1 - clusters._record.distances, "Proximity", cmap="viridis")


def correlations(clusters: "Clusters", new: NewFigure) -> Figure:
    from scipy.spatial.distance import squareform

    values = squareform(row_correlations(clusters._record.distances)) + np.eye(len(clusters.labels))
    return _square(clusters, new, values, "Distance correlation", cmap="RdBu", vmin=-1, vmax=1)


def mds(clusters: "Clusters", new: NewFigure) -> Figure:
    points, labels = clusters.mds(2).reindex(columns=["axis_1", "axis_2"], fill_value=0.0), clusters.labels
    figure = titled(new, [], 6.4, 4.6)
    axes = figure.subplots()
    axes.scatter(points["axis_1"], points["axis_2"], c=_colours(labels), **dots(len(labels)))
    for label, centre in points.groupby(labels).mean().head(30).iterrows():
        axes.annotate(
            str(label), tuple(centre), (4, 4), textcoords="offset points", fontsize=9, weight="bold", color=INK
        )
    axes.set(xlabel="Axis 1", ylabel="Axis 2")
    axes.set_aspect("equal", "datalim")
    tidy(axes)
    return figure


def stress(clusters: "Clusters", new: NewFigure) -> Figure:
    table, figure = clusters.stress(), titled(new, [], 5.6, 3.0)
    axes = figure.subplots()
    axes.plot(table["stress"], ".-", color=BLUE, label="stress")
    axes.plot(table["scaled_stress"], ".--", color=GREY, label="BDIST's scaled stress")
    axes.set(xlabel="Dimensions", ylabel="Stress", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, fontsize=8)
    tidy(axes)
    return figure


def _by_k(axes: Axes, counts: np.ndarray, widths: np.ndarray) -> None:
    axes.plot(counts, widths, ".-", color=RED, label="the data")
    axes.set(xlabel="Number of clusters", ylabel="Mean silhouette")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    tidy(axes)


def silhouettes(clusters: "Clusters", new: NewFigure) -> Figure:
    table = clusters.taxa().sort_values(["cluster", "silhouette"], ascending=[True, False])
    figure = titled(new, [], 8.4, _height(len(table)))
    bars, choice = figure.subplots(1, 2)
    bars.hlines(range(len(table)), 0, table["silhouette"], _colours(table["cluster"]), lw=min(6, 420 / len(table)))
    bars.set(xlabel="Silhouette width", ylim=(len(table), -1))
    tidy(bars)
    _name_rows(bars, [f"{taxon_label(str(taxon))}  {label}" for taxon, label in table["cluster"].items()])
    _by_k(choice, clusters._record.counts, clusters._record.widths)
    choice.axvline(clusters.k, color=GREY, linestyle=":")
    choice.set_box_aspect(0.8)
    choice.set_anchor("N")
    return figure


def stability(clusters: "Clusters", new: NewFigure) -> Figure:
    table = clusters._latest_stability().table.sort_values("cluster", kind="stable")
    shares, figure = table.drop(columns=["cluster", "otherwise"]), titled(new, [], 5.6, _height(len(table)))
    axes = figure.subplots()
    image = axes.imshow(shares, aspect="auto", cmap="YlOrBr_r", vmin=0, vmax=1, interpolation="nearest")
    axes.set_xticks(range(shares.shape[1]), shares.columns, fontsize=9)
    _name_rows(axes, [f"{taxon_label(str(taxon))}  {label}" for taxon, label in table["cluster"].items()])
    figure.colorbar(image, shrink=0.6).set_label("Share in which it keeps its place", fontsize=9)
    return figure


def null_figure(test: "ClusterTest", new: NewFigure) -> Figure:
    record, widths, figure = test._record, test._null.widths, titled(new, [], 8.4, 3.2)
    best, by_k = figure.subplots(1, 2)
    best.hist(widths.max(axis=1), 30, color=FAINT, label="simulated along one tree")
    best.axvline(record.widths.max(), color=RED, label="the data")
    best.set(xlabel="Widest mean silhouette")
    tidy(best, left=False)
    by_k.fill_between(record.counts, *np.quantile(widths, [0.025, 0.975], axis=0), color=FAINT)
    _by_k(by_k, record.counts, record.widths)
    figure.legend(*best.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    return figure


def placement_tree(placement: "Placement", new: NewFigure) -> Figure:
    spec, table = placement._record.spec, placement._branches
    layout, figure = spec.layout, titled(new, placement.problems, 7.5, tree_height(spec.layout))
    axes = figure.subplots()
    colours = np.where(np.isin(layout.row, table.index[table["in_95"]])[:, None], PALETTE[1], PALETTE[0])
    x, y = draw_tree(axes, layout, colours)
    tips = layout.branches.tip_nodes
    axes.hlines(y[tips], (layout.branches.depth[tips] - 1) * layout.height, 0, FAINT, ":", lw=0.5, zorder=0)
    label_tips(axes, layout, colours[tips])
    for node, probability in table["probability"][table["probability"] >= 0.02].items():
        axes.scatter(x[node], y[node], s=20 + 160 * probability, facecolor=PALETTE[1], edgecolor=INK, zorder=4)
        if probability >= 0.05:
            axes.annotate(
                chance(probability), (x[node], y[node]), (-7, 3), textcoords="offset points", ha="right", size=8
            )
    axes.set_xlabel("Branch length" if spec.basis == "given" else "Expected changes for each character", fontsize=9)
    axes.set_title(f"Where {taxon_label(spec.taxon)} attaches", fontsize=10)
    return figure


def evidence(placement: "Placement", new: NewFigure) -> Figure:
    table = placement.evidence()
    table = table[table["log_odds"].abs().rank(method="first", ascending=False) <= 20]
    figure = titled(new, placement.problems, 7.5, _height(len(table)))
    axes = figure.subplots()
    axes.barh(range(len(table)), table["log_odds"], color=np.where(table["log_odds"] > 0, BLUE, RED))
    axes.invert_yaxis()
    axes.set_xlabel(f"Log odds for {plain(target_name(placement, placement._favourite), 60)}", fontsize=9)
    tidy(axes)
    _name_rows(axes, [plain(f"{name} {label}", 50) for name, label in table["label"].items()])
    return figure


CLUSTER_FIGURES = {
    figure.__name__: figure for figure in (heatmap, mds, stress, silhouettes, correlations, stability)
} | {"test": lambda clusters, new: null_figure(clusters._latest_test(), new)}
PLACEMENT_FIGURES = {"tree": placement_tree, "evidence": evidence}
