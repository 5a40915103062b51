"""Feature extractors and their schemas."""
