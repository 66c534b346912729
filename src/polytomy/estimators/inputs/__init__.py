"""Validation of data, of arguments and of ``cv``."""
