"""Draws accidents over labeled streams, and measures what each costs a model."""
