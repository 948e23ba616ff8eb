"""Runs a graph in ONNX's reference evaluator, which shares no code with our reading of it."""

from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_max_pool

from crankwise.codegen.errors import InputError

# The evaluator's BatchNormalization of opset 13 mixes in the batch's own statistics. Opset 14 only
# adds types and optional attributes, so any graph of opset 13 means the same there.
OLDEST_SOUND_OPSET = 14


class Loop(OpRun):
    """The evaluator's own joins each step's outputs along their first axis, and not a new one."""

    op_domain = ""
    body: Any

    def need_context(self) -> bool:
        return True

    def _run(self, *inputs: Any, **others: Any) -> Any:
        trip_count, condition, *carried = inputs
        gathered: list[Any] = []
        while condition and len(gathered) < trip_count:
            arguments = (np.array(len(gathered)), condition, *carried)
            feeds = others["context"] | dict(zip(self.body.input_names, arguments, strict=True))
            condition, *results = self.body.run(None, feeds)
            gathered.append(results[len(carried) :])
            carried = results[: len(carried)]
        return (*carried, *(np.stack(steps) for steps in zip(*gathered, strict=True)))


class MaxPool(op_max_pool.MaxPool):
    """The evaluator's own takes a Python call for every value.

    So it only says where each window lies, by pooling the positions, and NumPy takes the maxima.
    That holds for the windows that we accept, which slide along one axis.
    """

    op_domain = ""

    def _run(self, *inputs: Any, **attributes: Any) -> Any:
        (x,) = inputs
        sequences = x.reshape(*x.shape[:2], -1)
        positions = np.arange(sequences.shape[2], dtype=float).reshape(1, 1, *x.shape[2:])
        last = self._pooled(positions, attributes).astype(int)
        first = -self._pooled(-positions, attributes).astype(int)

        sizes = attributes["kernel_shape"]
        dilation = attributes["dilations"][np.argmax(sizes)] if attributes["dilations"] else 1
        taps = np.minimum(first[..., None] + dilation * np.arange(max(sizes)), last[..., None])
        return (sequences[:, :, taps].max(axis=-1),)

    def _pooled(self, x: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
        """Of one sequence. The evaluator misplaces the padding unless there is a stride."""
        rank = x.ndim - 2
        pads = attributes["pads"] or [0] * 2 * rank
        # Along a new last axis of size 1, a stride changes nothing.
        with_stride: dict[str, Any] = {
            "kernel_shape": [*attributes["kernel_shape"], 1],
            "strides": [*(attributes["strides"] or [1] * rank), 2],
            "dilations": [*(attributes["dilations"] or [1] * rank), 1],
            "pads": [*pads[:rank], 0, *pads[rank:], 0],
        }
        if attributes["auto_pad"] == "SAME_LOWER":
            with_stride["auto_pad"] = "SAME_UPPER"  # we accept it only where the two are the same
        return super()._run(x[..., None], **attributes | with_stride)[0][0, 0, ..., 0]


CORRECTED_OPERATORS = [Loop, MaxPool]


def run_node(node: Any, inputs: list[Any], opsets: dict[str, int]) -> list[np.ndarray]:
    """One node's outputs for constant inputs."""
    feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    outputs: Any = ReferenceEvaluator(node, opsets=opsets).run(None, feeds)
    return [np.asarray(output) for output in outputs]


def run_graph(model: Any, input_name: str, batches: list[np.ndarray]) -> list[np.ndarray]:
    """The graph's one output for each batch."""
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    opsets[""] = max(opsets[""], OLDEST_SOUND_OPSET)
    try:
        evaluator: Any = ReferenceEvaluator(model.graph, opsets=opsets, new_ops=CORRECTED_OPERATORS)
        with np.errstate(all="ignore"):  # its sigmoid overflows, harmlessly
            feeds = ({input_name: batch} for batch in batches)
            return [np.asarray(evaluator.run(None, feed)[0]) for feed in feeds]
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"ONNX's own evaluator cannot run the network: {cause}. Export it again, for a batch "
            "of one record."
        ) from None
