"""Where programs reach for ONNX Runtime's exceptions, and for a few of its public names."""
