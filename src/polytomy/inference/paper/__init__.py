"""What a paper needs of fits: one table, pooling, tests between them, diagnostics, saving."""
