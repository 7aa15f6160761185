"""Quality and latency metrics. Nothing here runs a speech or translation model.

To add a text metric, subclass `SentenceMetric` or `TextMetric` from `base`, and register it in `registry`.
"""
