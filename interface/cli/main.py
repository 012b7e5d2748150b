"""Choosing a command, and how it ends."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from phylocause import __version__
from phylocause.cli.arguments.characters import add_characters
from phylocause.cli.arguments.classify import add_classify
from phylocause.cli.arguments.compare import add_compare
from phylocause.cli.arguments.fits import FIT_EXAMPLES, add_check, add_correlate, add_fit, add_regimes
from phylocause.cli.arguments.graph import add_graph
from phylocause.cli.arguments.shapes import add_shapes
from phylocause.cli.arguments.shared import EXIT_CODES
from phylocause.graphs.errors import InputError, InputWarning

OK, BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 0, 2, 3, 130
_COMMANDS = (
    add_check,
    add_graph,
    add_fit,
    add_regimes,
    add_correlate,
    add_compare,
    add_classify,
    add_shapes,
    add_characters,
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="phylocause",
        description="Is an association between traits replicated across a phylogeny, or did it arise once?",
        epilog=f"{FIT_EXAMPLES}\nFor more examples, try: phylocause regimes --help\n\n{EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"phylocause {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for add in _COMMANDS:
        add(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), _place(arguments):
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", InputWarning)
            return import_module(f"phylocause.cli.{arguments.command}").run(arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        if arguments.json:
            print(json.dumps({"ok": False, "error": str(error)}))
        return BAD_INPUT
    except BrokenPipeError:  # the reader has seen enough; the null device spares Python a last, failing flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OK
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED


def _place(arguments: argparse.Namespace) -> AbstractContextManager[None]:
    if not hasattr(arguments, "scheduler"):
        return nullcontext()
    from phylocause.inference.batch import parallel

    return parallel(arguments.scheduler, resume=arguments.resume)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
