"""Outliers, the ground surface and height above it, from geometry alone."""
