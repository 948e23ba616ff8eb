"""Neural networks. An ONNX graph is read into a few kinds of layer, and each is lowered to stages.

`reader` walks the graph, and asks `operators` what each node does to the `values`. That leaves
floating-point `layers`, which `simplify` folds together and `network` lowers. `evaluator` runs the
graph in ONNX's own implementation, which is the judge of the result.
"""
