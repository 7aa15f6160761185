"""The int8 backend for CPUs: ONNX Runtime runs the linear layers, and Numba kernels run attention."""
