"""A PyTensor operation that runs one of the cores, so that PyMC's samplers never touch Python.

Each takes seven vectors: the tree as two packed arrays, the tips that the variable covers, two vectors of its own, the
events, and its settings.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from phylocause.graphs.layout import Branches
from phylocause.inference.jit import FINGERPRINT, kernel

type Inputs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def pack(branches: Branches) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(branches[:7]), np.concatenate(branches[7:])


@kernel
def unpack(indices: np.ndarray, reals: np.ndarray) -> Branches:
    m = len(reals) // 3
    n = (m + 1) // 2
    return Branches(
        *(indices[:m], indices[m : 2 * m], indices[2 * m : 3 * m], indices[3 * m : 4 * m]),
        *(indices[4 * m : 4 * m + n], indices[4 * m + n : 5 * m], indices[5 * m :]),
        *(reals[:m], reals[m : 2 * m], reals[2 * m :]),
    )


_DTYPES = ("uint32", "float64", "int64", "float64", "float64", "int64", "float64")


class CoreOp(Op):
    __props__ = ()
    gufunc_signature: str
    compute: Any  # a kernel of the inputs and `job`, which gives a vector
    job = 0

    @property
    def is_scalar(self) -> bool:
        return self.gufunc_signature.endswith("()")

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value).astype(dtype) for value, dtype in zip(inputs, _DTYPES, strict=True)]
        return Apply(self, tensors, [pt.dscalar() if self.is_scalar else pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        # Copies are contiguous and writable, so one compiled signature serves every caller.
        result = self.compute(tuple(value.copy() for value in inputs), self.job)
        outputs[0][0] = result.reshape(()) if self.is_scalar else result


@register_funcify_default_op_cache_key(CoreOp)
def _funcify(op: CoreOp, **_: Any) -> tuple[Callable[..., np.ndarray], int]:
    compute, job = op.compute, op.job

    @numba_njit
    def vector(indices: Any, reals: Any, tips: Any, first: Any, second: Any, events: Any, settings: Any) -> np.ndarray:
        inputs = (
            indices.copy(),
            reals.copy(),
            tips.copy(),
            first.copy(),
            second.copy(),
            events.copy(),
            settings.copy(),
        )
        return compute(inputs, np.int64(job))

    @numba_njit
    def scalar(indices: Any, reals: Any, tips: Any, first: Any, second: Any, events: Any, settings: Any) -> np.ndarray:
        return np.array(vector(indices, reals, tips, first, second, events, settings)[0])

    return scalar if op.is_scalar else vector, int(FINGERPRINT, 16)
