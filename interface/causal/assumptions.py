"""What a model assumes, in words."""

from phylocause.graphs.errors import listing
from phylocause.graphs.layout import Layout
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.priors import Parameter
from phylocause.models.variables import Continuous, Factor
from phylocause.wording import aligned, outline


def describe_model(spec: Spec) -> str:
    sections = {
        "Arrows": arrow_names(spec),
        "Traits": [f"{name}: {text}" for name, text in trait_descriptions(spec).items()],
        "Priors, in the data's units": aligned({p.key: prior_text(spec, p) for p in spec.parameters}),
        "Dropped or assumed": assumptions(spec),
    }
    return outline(f"Causal model of {len(spec.layout.tips):,} species, from {spec.study.source}", sections)


def arrow_names(spec: Spec) -> list[str]:
    names = [
        str(slope.element)
        + " (through history)" * bool(predictor.via)
        + " (unidentified)" * (slope.element in spec.unidentified)
        for _, predictor, slope in spec.arrows
    ]
    pairs = ([own.traits[number].name for number in arrow] for own in spec.dependences for arrow in own.arrows)
    return names + [f"{cause} -> {outcome} (through history)" for cause, outcome in pairs]


def prior_text(spec: Spec, parameter: Parameter) -> str:
    is_at_means = any(parameter is node.intercept and node.is_centred and node.shifts.any() for node in spec.nodes)
    return str(parameter.prior) + (", with continuous causes at their means" if is_at_means else "")


def trait_descriptions(spec: Spec) -> dict[str, str]:
    described = {
        factor.name: f"discrete ({listing(factor.levels, 8)}), with reference '{factor.levels[0]}'; Markov, with "
        f"{character.structure.description}{'; redrawn at events' * (character.redraws and spec.has_events)}"
        for character in spec.characters
        for factor in character.factors
    }
    for node in spec.nodes:
        kind = "latent;" if node.is_latent else "continuous;"
        if outcome := node.outcome:
            levels = f"discrete ({listing(outcome.levels, 8)}), with " * bool(outcome.levels)
            own = spec.dag.nodes[node.subject]
            size = "".join(f" and the {key} '{own[key]}'" for key in ("trials", "offset") if own.get(key) is not None)
            kind = f"{levels}{outcome.title}{size}; its liability has"
        described[node.subject] = f"{kind} {node.process.title}; {'may jump at' if node.jumps else 'no'} events"
    return described


def assumptions(spec: Spec) -> list[str]:
    """Everything that was dropped from the input, or assumed about it."""
    notes = [*spec.study.notes, *spec.notes]
    notes += [note for factor in spec.factors for note in factor_assumptions(factor, spec.layout.tips)]
    return (
        notes + [note for node in spec.nodes for note in _node_assumptions(spec, node)] + tree_assumptions(spec.layout)
    )


def factor_assumptions(factor: Factor, tips: tuple[str, ...]) -> list[str]:
    unsure = [tip for tip, is_exact in zip(tips, factor.exact, strict=True) if not is_exact]
    note = (
        f"'{factor.name}' is missing or polymorphic in {len(unsure):,} species ({listing(unsure)}). Each is taken to "
        "have one of the states that its cell allows, judged from its relatives and its other traits."
    )
    return [note] if unsure else []


def tree_assumptions(layout: Layout) -> list[str]:
    note = "The tips are not all equally far from the root. Branch lengths were used as given."
    return [] if layout.tree.is_ultrametric else [note]


def _node_assumptions(spec: Spec, node: Node) -> list[str]:
    trait, shown = node.trait, node.variable
    notes = trait_assumptions(shown, spec.layout.tips) if isinstance(shown, Continuous) and not node.is_latent else []
    notes += [
        f"The optimum of '{node.name}' tracks '{past.cause.name}', whose past is taken to be "
        f"{'Markov, with at most one change on a branch' if past.n_levels else 'Brownian'}, at the rates that its own "
        "data give."
        for past in dict.fromkeys(track.past for track in node.tracks)
    ]
    for drag in node.drags:
        slope = drag.slope * trait.scale / spec.node(drag.cause).trait.scale
        notes.append(
            f"Within species, '{node.name}' has a slope of {slope:.3g} on '{drag.cause}'. "
            "The effect is that between species."
        )
    in_products = {v.name: v.centre for p in node.predictors if len(p.parts) > 1 for v in p.continuous}
    if in_products:
        means = ", ".join(f"{name} = {centre:.4g}" for name, centre in in_products.items())
        notes.append(f"Products and powers among the causes of '{node.name}' are centred: lower terms hold at {means}.")
    if partners := [
        p.name for p, slope in zip(node.predictors, node.slopes, strict=True) if slope.name == "association"
    ]:
        notes.append(f"'{node.name}' may covary with {listing(partners)}, as a formula's predictors do.")
    return notes


def trait_assumptions(trait: Continuous, tips: tuple[str, ...]) -> list[str]:
    notes = []
    if missing := [tip for tip, seen in zip(tips, trait.observed, strict=True) if not seen]:
        notes.append(
            f"'{trait.name}' is missing in {len(missing):,} species ({listing(missing)}). They were kept, and their "
            "values are estimated with the rest of the model."
        )
    if trait.has_individuals:
        notes.append(
            f"'{trait.name}' has {int(trait.groups[:, 0].sum()):,} individuals. They vary about their "
            "species with one SD."
        )
    if trait.has_errors:
        scale = f", carried to the {trait.transform} scale by the delta method" if trait.transform else ""
        notes.append(f"The standard errors of '{trait.name}' are taken as known{scale}.")
    return notes
