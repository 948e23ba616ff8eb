"""Neural networks: an ONNX graph is read into a few kinds of floating-point layer, and each is lowered to stages."""
