"""Fits the blend's weights, and follows drift."""
