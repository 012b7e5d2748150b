"""Time one job in this fresh process, and print the figures as JSON: python measure.py CALL SIZE FOLDER"""

import json
import resource
import shlex
import string
import subprocess
import sys
import time
import warnings
from pathlib import Path

from inputs import Inputs

import phylocause as pc

COMMAND = Path(sys.executable).with_name("phylocause")


def usage(is_command):
    own = resource.getrusage(resource.RUSAGE_CHILDREN if is_command else resource.RUSAGE_SELF)
    return own.ru_utime + own.ru_stime if is_command else time.process_time(), own.ru_maxrss / 1e6


def prepared(call, inputs):
    """The call as a function of nothing, with its inputs made."""
    if not call.startswith("phylocause"):
        code = compile(call, "job", "eval")
        names = {name: getattr(inputs, name) for name in code.co_names if is_input(name, call, inputs)}
        return lambda: eval(code, {"pc": pc} | names)
    files = {name: getattr(inputs, name) for _, name, *_ in string.Formatter().parse(call) if name}
    _, name, *words = shlex.split(call.format(**files))
    if name not in ("check", "graph"):
        words += ["--seed", "1", "--cores", "1", "--out", inputs.out / "results"]
    return lambda: subprocess.run([COMMAND, name, *words], check=True, capture_output=True)


def is_input(name, call, inputs):
    return name in dir(inputs) and call.count(name) > call.count(f".{name}")


def seconds(job, is_command, least=0.0):
    """The mean over at least that many seconds."""
    start, runs = usage(is_command)[0], 0
    while not runs or usage(is_command)[0] - start < least:
        job()
        runs += 1
    return (usage(is_command)[0] - start) / runs


def measure(call, size, folder):
    is_command, figures = call.startswith("phylocause"), {}
    job = prepared(call, Inputs(size, folder))
    figures["first"] = seconds(job, is_command)
    figures["again"] = figures["first"] if is_command else seconds(job, is_command, 0.2)
    figures["memory"] = usage(is_command)[1]
    if size:
        figures["large"] = seconds(prepared(call, Inputs(10 * size, folder)), is_command, 0.2)
        figures["large_memory"] = usage(is_command)[1]
    return figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))))
