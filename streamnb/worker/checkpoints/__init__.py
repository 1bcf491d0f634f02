"""Restores and saves the model together with its offsets."""
