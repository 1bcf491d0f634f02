"""Bytes, dicts and files to validated columns."""
