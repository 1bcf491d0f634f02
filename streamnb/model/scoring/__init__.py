"""Blends the views' scores into probabilities."""
