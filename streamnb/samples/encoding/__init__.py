"""`model.encoder`: a sentence encoder gives each text a vector beside its words.

Its libraries are an extra, and are imported only when one is loaded.
"""
