"""What ``mlogit`` and ``ologit`` return."""
