"""Turns late labels into labeled samples."""
