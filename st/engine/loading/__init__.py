"""Prepares a model for a backend: loads its weights into PyTorch, or converts them to int8 ONNX."""
