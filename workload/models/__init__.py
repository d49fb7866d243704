"""Networks with their weights, as ONNX models."""
