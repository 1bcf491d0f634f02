"""Turns probabilities into predictions."""
