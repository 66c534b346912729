"""The three strategies, for rows that come in blocks because no one process can hold them."""
