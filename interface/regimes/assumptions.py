"""What a regime model assumes, in words."""

from phylocause.causal.assumptions import trait_assumptions
from phylocause.models.regimes.spec import RegimeSpec
from phylocause.wording import aligned, outline


def describe_regimes(spec: RegimeSpec) -> str:
    components = [
        f"{h.name}: averaged over its histories, with {h.character.structure.description}. By parsimony: {h.map}"
        if h.character
        else f"{h.name}: {h.map}"
        for h in spec.hypotheses
    ]
    sections = {
        "Trait": [f"{spec.trait.name}: {process_text(spec)}"],
        "Components": ["events: free shifts, whose number and places are inferred"] * spec.has_events + components,
        "Covariates": [covariate.name for covariate in spec.covariates],
        "Priors, in the data's units": aligned(prior_texts(spec)),
        "Dropped or assumed": assumptions(spec),
    }
    return outline(f"Regime model of {len(spec.layout.tips):,} species, from {spec.study.source}", sections)


def process_text(spec: RegimeSpec) -> str:
    title = (
        "Ornstein-Uhlenbeck with an estimated root"
        if spec.has_root_state and not spec.is_brownian
        else spec.process.title
    )
    return title + (" and a rate for each regime" if spec.has_regime_rates else "")


def prior_texts(spec: RegimeSpec) -> dict[str, str]:
    texts = {parameter.key: str(parameter.prior) for parameter in spec.parameters}
    texts |= {"weight": str(spec.weights)} if spec.sticks else {}
    return texts | ({"n_events": str(spec.n_events)} if spec.has_events else {})


def assumptions(spec: RegimeSpec) -> list[str]:
    notes = [*spec.study.notes, *spec.notes, *trait_assumptions(spec.trait, spec.layout.tips)]
    means = ", ".join(f"{v.name} = {v.centre:.4g}" for c in spec.covariates for v in c.continuous if len(c.parts) == 1)
    return notes + ([f"Optima and the root hold where the covariates are at their means: {means}."] if means else [])
