"""From a file to a fitted model: the table to learn from, and the rows held out."""
