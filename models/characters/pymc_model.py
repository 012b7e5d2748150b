"""The placement of a taxon as a PyMC model, with the branch summed out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy.special import expit

from phylocause.models.characters.likelihood import Points
from phylocause.models.characters.placement import Spec

_STEP = 1e-5


class BranchLogs(Op):
    """Each branch's log joint density, or its Jacobian by central differences, from unconstrained parameters."""

    def __init__(self, spec: Spec, is_jacobian: bool = False) -> None:
        self.spec, self.is_jacobian = spec, is_jacobian

    def make_node(self, *inputs: Any) -> Apply:
        shape = (4,) * self.is_jacobian + (len(self.spec.nodes),)
        return Apply(self, [pt.as_tensor(inputs[0])], [pt.tensor(dtype="float64", shape=shape)])

    def _at(self, point: np.ndarray) -> np.ndarray:
        logs = np.exp(np.clip(point[:3], (-20, -5, -30), 20))
        return self.spec.log_joint(logs[0], logs[1], Points(self.spec.nodes, expit(point[3:]), logs[2:])).ravel()

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        point = inputs[0]
        if self.is_jacobian:
            differences = [self._at(point + step) - self._at(point - step) for step in _STEP * np.eye(4)]
            outputs[0][0] = np.array(differences) / (2 * _STEP)
        else:
            outputs[0][0] = self._at(point)

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        return [pt.dot(BranchLogs(self.spec, True)(inputs[0]), cotangents[0])]


def build(spec: Spec) -> pm.Model:
    rows, index = np.unique(spec.layout.row[spec.nodes], return_inverse=True)
    with pm.Model(coords={"branch": rows}) as model:
        logs = [pt.log(pm.LogNormal(name, *prior)) for name, prior in spec.priors.items()]
        joint: Any = BranchLogs(spec)(pt.stack([*logs, pm.math.logit(pm.Uniform("position", 0, 1))]))
        pm.Potential("characters", pm.math.logsumexp(joint))
        pm.Deterministic("probability", pt.zeros(len(rows))[index].inc(pm.math.softmax(joint)), dims="branch")
    return model
