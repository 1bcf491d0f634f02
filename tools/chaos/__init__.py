"""Runs real worker processes under load and random faults, then checks that nothing was lost or repeated."""
