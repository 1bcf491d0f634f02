"""Leans on the recent past where it predicts better than the whole past.

Several *experts* answer: models of the whole past, of the last 1,000 samples and of the last 300, each with the class
shares of a longer or shorter past as its prior. A *review* mixes them by the weights that best explain the latest
labels, each of which is scored by the experts as they stood before it.
"""
