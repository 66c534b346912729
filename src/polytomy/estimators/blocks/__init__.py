"""Fitting and predicting when the rows come in blocks, from Dask or from disk."""
