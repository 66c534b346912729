"""Classifiers around another classifier: calibration, prediction sets and decisions."""
