"""Small ONNX graphs, built by hand."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Sketch:
    """Collects nodes. An input is a value's name, None to leave it out, or a constant."""

    def __init__(self, prefix="v"):
        self.prefix = prefix
        self.nodes = []
        self.constants = []

    def name_of(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"{self.prefix}_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def add(self, operator, *inputs, outputs=1, **attributes):
        """The name of the node's output, or of each of several."""
        names = [f"{self.prefix}_{len(self.nodes)}_{number}" for number in range(outputs)]
        given = {key: value for key, value in attributes.items() if value is not None}
        self.nodes.append(
            helper.make_node(operator, list(map(self.name_of, inputs)), names, **given)
        )
        return names[0] if outputs == 1 else names

    def graph(self, inputs, outputs):
        """Each of them is a name and a shape."""
        described = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends]
            for ends in (inputs, outputs)
        ]
        return helper.make_graph(self.nodes, self.prefix, *described, self.constants)

    def model(self, record_shape, output, opset=19, batch="batch"):
        """With the one input `x`."""
        graph = self.graph([("x", [batch, *record_shape])], [(output, [batch, "outputs"])])
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
