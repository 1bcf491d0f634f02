"""Reads the input topics, and commits what is done."""
