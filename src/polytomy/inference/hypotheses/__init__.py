"""Wald, likelihood-ratio and score tests."""
