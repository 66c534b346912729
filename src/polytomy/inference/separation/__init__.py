"""Separation: finding infinite estimates, and predicting in their limit."""
