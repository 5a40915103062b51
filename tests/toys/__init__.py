"""Minimal examples of each extension point."""
