"""The part that needs a fresh process: `measure.py time FOLDER SIZE CALL`, or `measure.py write FOLDER SIZE NAME...`"""

import json
import re
import resource
import sys
import time
import warnings
from pathlib import Path

from inputs import Inputs

import phylocause as pc


def prepared(call, inputs):
    """The call as a function of nothing, with its inputs made."""
    names = {
        name: getattr(inputs, name) for name in re.findall(r"(?<![.'\w])\w+(?![\w=])", call) if name in dir(inputs)
    }
    code = compile(call, "job", "eval")
    return lambda: eval(code, {"pc": pc} | names)


def cost(job, least=0.0):
    """The mean CPU seconds over at least that many, and the process's peak gigabytes so far."""
    start, runs = time.process_time(), 0
    while not runs or time.process_time() - start < least:
        job()
        runs += 1
    return (time.process_time() - start) / runs, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def costs(folder, size, call):
    job = prepared(call, Inputs(size, folder))
    yield cost(job)
    yield cost(job, 0.2)
    if size:
        yield cost(prepared(call, Inputs(10 * size, folder)), 0.2)


def files(folder, size, *names):
    inputs = Inputs(size, folder)
    return [str(getattr(inputs, name)) for name in names]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task, folder, size, *rest = sys.argv[1:]
    print(json.dumps(list({"time": costs, "write": files}[task](Path(folder), int(size), *rest))))
