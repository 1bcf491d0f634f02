"""Boosted trees over numbers and categories, which see what fields say together.

They are fitted on what the other views get wrong, so those keep their say and a label still counts at once.
Each tree is *oblivious*: a whole level has one split, so a row's leaf is the bits of a few comparisons.

    inputs.py      fields, as codes of one byte
    splits.py      chooses one tree's splits
    boosting.py    grows the trees in turn
    grown.py       the grown trees, and how they score and explain
    landmarks.py   tells where the labels have changed since
    forest.py      all of that, as it is merged and saved
    view.py        fits it on the pool, and adds it to the scores
"""

from streamnb.model.views.trees.view import Trees

__all__ = ["Trees"]
