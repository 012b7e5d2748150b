"""Real studies that ship with the package."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from phylocause.data.study import Study, read
from phylocause.graphs.errors import InputError, listing, suggestion

_FOLDER = Path(__file__).parent / "examples"
_PHYTOOLS = "Data from the R package phytools 2.5-2 (GPL >= 2)."


@dataclass(frozen=True)
class Example:
    """What a bundled study holds, whom to cite, and a causal graph to try on it (None where it has no such pair)."""

    about: str
    credit: str
    graph: str | None


EXAMPLES: Mapping[str, Example] = MappingProxyType(
    {
        "mammals": Example(
            "Body mass (kg) and home range (km2) of 49 carnivores and ungulates, also as natural logs.",
            f"Garland, Harvey & Ives 1992, Syst. Biol. 41:18. {_PHYTOOLS}",
            "log(mass) -> log(home_range)",
        ),
        "primates": Example(
            "Orbit area and skull length (natural logs), group and daily activity of 90 primates.",
            f"Kirk & Kay 2004, in Anthropoid Origins, 539. {_PHYTOOLS}",
            "log_skull_length -> log_orbit_area",
        ),
        "sunfish": Example(
            "Feeding mode, gape width and buccal length of 28 sunfishes and basses.",
            f"Revell & Collar 2009, Evolution 63:1090. {_PHYTOOLS}",
            "feeding_mode -> gape_width",
        ),
        "anoles": Example(
            "Ecomorph, and logs of snout-vent, head, hindlimb, forelimb and tail length and of lamella number, "
            "in 82 anoles.",
            f"Mahler et al. 2010, Evolution 64:2731. {_PHYTOOLS}",
            "SVL -> HLL",
        ),
        "bonyfish": Example(
            "Spawning mode and paternal care of 90 bony fishes.",
            f"Benun Sutton & Wilson 2019, Evolution 73:2451. {_PHYTOOLS}",
            None,
        ),
        "turtles": Example(
            "Log carapace length of 226 turtles and tortoises.",
            "Jaffe, Slater & Alfaro 2011, Biol. Lett. 7:558. Data from the R package geiger 2.0.11 (GPL >= 2).",
            None,
        ),
    }
)


def example(name: str) -> Study:
    """A bundled study: "mammals", "primates", "sunfish", "anoles", "bonyfish" or "turtles".

    Example:
        >>> import phylocause as pc
        >>> pc.example("mammals").n_species
        49
    """
    key = str(name).strip().lower()
    if key not in EXAMPLES:
        raise InputError(f"There is no example '{name}'.{suggestion(key, EXAMPLES)} Choose {listing(EXAMPLES, 20)}.")
    study = read(_FOLDER / f"{key}.nwk", _FOLDER / f"{key}.csv")
    study.source, study.credit = f"the bundled example '{key}'", EXAMPLES[key].credit
    return study
