"""Softmax, one-vs-rest, one-vs-one and ordinal: the classifiers that fit rows."""
