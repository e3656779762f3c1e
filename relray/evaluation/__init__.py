"""Metrics, and what the `eval` commands do."""
