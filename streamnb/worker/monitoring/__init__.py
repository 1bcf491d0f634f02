"""Metrics, logs and the watch on the topics."""
