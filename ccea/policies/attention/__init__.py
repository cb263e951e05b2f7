"""The attention policy over entities: its settings, its kernel and its ONNX graph."""
