"""The PyTorch backend: bf16 under CUDA graphs, and the fp32 reference on a CPU."""
