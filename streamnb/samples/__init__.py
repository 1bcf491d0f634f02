"""Reads messages and dicts into validated columns.

`decoding` parses messages in any of the `formats` into `packed` rows. Then `reader` has `flatten` turn those into
leaves, `paths` decide what each leaf is for, `extraction` make `evidence` of the fields, and `reserved` read the
labels and the like. The result is a `batch`.
"""
