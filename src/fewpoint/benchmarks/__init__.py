"""The papers' experiments, and timings."""
