"""What a Markov model assumes, in words."""

from phylocause.causal.assumptions import factor_assumptions, tree_assumptions
from phylocause.graphs.errors import listing
from phylocause.inference.markov.likelihood import FITZJOHN, STATIONARY
from phylocause.models.markov.spec import MarkovSpec
from phylocause.wording import aligned, joined, outline


def describe_markov(spec: MarkovSpec) -> str:
    event = "At even odds, one event redraws every state, and its clade has rates of its own with the same priors."
    sections = {
        "Traits": [f"{name}: {text}" for name, text in trait_descriptions(spec).items()],
        "Root": [root_text(spec)],
        "Singular event": [event] * spec.has_events,
        "Priors, in the tree's units": aligned({rate.key: str(rate.prior) for rate in spec.rates}),
        "Dropped or assumed": assumptions(spec),
    }
    return outline(f"Markov model of {len(spec.layout.tips):,} species, from {spec.study.source}", sections)


def trait_descriptions(spec: MarkovSpec) -> dict[str, str]:
    described = {}
    for trait, structure, causes in zip(spec.traits, spec.structures, spec.causes, strict=False):
        names = [spec.space.traits[cause].name if cause < len(spec.traits) else "a hidden class" for cause in causes]
        depending = f", depending on {joined(names)}" if names else ""
        described[trait.name] = f"discrete ({listing(trait.levels, 8)}); {structure.description}{depending}"
    return described


def root_text(spec: MarkovSpec) -> str:
    space = spec.space
    if space.root_rule in (STATIONARY, FITZJOHN):
        return "stationary" if space.root_rule == STATIONARY else "in proportion to the likelihood"
    if space.root_weights.min() == space.root_weights.max():
        return "equally likely in any state"
    return ", ".join(
        f"{s} ({weight:.3g})" for s, weight in zip(space.labels, space.root_weights, strict=True) if weight
    )


def assumptions(spec: MarkovSpec) -> list[str]:
    notes = [note for trait in spec.traits for note in factor_assumptions(trait, spec.layout.tips)]
    return [*spec.study.notes, *notes, *tree_assumptions(spec.layout)]
