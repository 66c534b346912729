"""The rows and columns of an analysis, from a frame or a file."""
