"""A linear model of the pool's words and their parts, as one more view.

Counts treat each word alone. A *margin* says what a word adds given the words that come with it, so
it mends the double counting of words that travel together. Parts let it read a word that it has seldom or never met.
"""

from streamnb.model.views.linear.view import LinearWords

__all__ = ["LinearWords"]
