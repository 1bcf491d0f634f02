"""Splits text into tokens."""
