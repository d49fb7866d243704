"""From an ONNX model to descriptor lists and host steps."""
