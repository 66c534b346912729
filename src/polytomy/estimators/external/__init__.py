"""Other libraries' estimators: inside one-vs-rest and one-vs-one, and under a calibrator."""
