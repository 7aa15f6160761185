"""The output directory, the worker pool and the other parts that the subpackages of data_prep share."""
