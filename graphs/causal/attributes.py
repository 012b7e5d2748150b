"""The attributes that text gives to nodes and arrows, as in `m [latent]` and `x -> y [timing=history]`."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from phylocause.graphs.errors import InputError, listing, suggestion, warn

_SWITCHES = ("latent", "exposure", "outcome", "events", "estimate_error")
OF_NODES: tuple[str, ...] = (*_SWITCHES, "process", "family", "reference", "se", "products", "regimes", "root", "rates")
OF_NODES += ("rate_classes", "histories", "trials", "offset", "order")
OF_ARROWS = ("timing",)
TIMINGS = ("present", "history")

QUOTED = r""""(?:[^"\\]|\\[\s\S])*"|'[^'\n]*'|`[^`\n]*`"""
VALUE = rf"""{QUOTED}|<(?:[^<>]|<[^<>]*>)*>|[^\s,;=\[\]{{}}"'`<]+"""
BRACKETED = rf"""\[(?:{QUOTED}|[^\]"'`])*\]"""
_TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_ESCAPES = {"\\": "\\", '"': '"', "n": "\n", "r": "\r", "\n": ""}


def quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'


def unquote(text: str) -> str:
    if text.startswith('"'):
        return re.sub(r"\\([\s\S])", lambda found: _ESCAPES.get(found[1], found[0]), text[1:-1])
    return text[1:-1] if text.startswith(("'", "`")) else text


def split_attributes(bracketed: str) -> dict[str, str]:
    """Each value as it is written, which for a bare flag is empty."""
    pairs = re.findall(rf"({VALUE})(?:\s*=\s*({VALUE}))?", bracketed[1:-1])
    return {"latent" if key == "unobserved" else unquote(key): value for key, value in pairs}


def read_attributes(written: Mapping[str, str], known: tuple[str, ...], owner: str) -> dict[str, Any]:
    """Other programs' settings for drawing are passed over; a flag or a near miss may have meant something."""
    if not written:
        return {}
    for key in sorted(written.keys() - set(known)):
        hint = suggestion(key, known) if len(key) > 4 else ""
        if hint or not written[key] or key in OF_NODES + OF_ARROWS:
            warn(f"The attribute '{key}' of '{owner}' is ignored.{hint}")
    return {key: _read_value(key, value, owner) for key, value in written.items() if key in known}


def _read_value(key: str, written: str, owner: str) -> Any:
    text = unquote(written)
    if key in _SWITCHES:
        if written and text.lower() not in _TRUTH and (key, text) != ("events", "shifts"):
            raise InputError(f"'{owner}' has {key}={text}. Write {key}=true or {key}=false.")
        return _TRUTH.get(text.lower(), text or True)
    if not written:
        raise InputError(f"The attribute '{key}' of '{owner}' has no value. Write it as {key}=VALUE.")
    if key == "timing":
        check_timing(text, owner)
    if (key in ("reference", "rate_classes", "trials") and text == written) or (
        key in ("rates", "order") and text[:1] == "["
    ):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text) if json.dumps(json.loads(text), ensure_ascii=False) == text else text
    return read_groups(text, key) if key == "products" else text


def check_timing(timing: object, arrow: str) -> None:
    if timing not in TIMINGS:
        raise InputError(f"'{arrow}' has the timing '{timing}'. Use one of {listing(TIMINGS)}.")


def read_groups(text: str, key: str) -> list[tuple[str, ...]]:
    """Groups of names, which are held as JSON."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        groups = json.loads(text)
        if all(isinstance(group, list) and len(group) > 1 for group in groups):
            return [tuple(map(str, group)) for group in groups]
    raise InputError(f"""Cannot read {key}={text[:60]}. Give lists of names, as in {key}='[["a", "b"]]'.""")


def write_value(value: object, key: str, owner: str) -> str:
    if isinstance(value, str):
        return quote(value)
    try:
        text = json.dumps(value, ensure_ascii=False)
    except TypeError:
        raise InputError(
            f"The attribute '{key}' of '{owner}' is a {type(value).__name__}, which text cannot hold. Remove it."
        ) from None
    return quote(text) if isinstance(value, list | tuple) else text
