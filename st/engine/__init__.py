"""The inference engine, which batches the model requests of many sessions on the CPU or on CUDA."""
