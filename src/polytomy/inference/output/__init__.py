"""Results as tables, text, files and plots."""
