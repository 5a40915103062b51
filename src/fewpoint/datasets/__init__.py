"""Data sets, episodes and synthetic scenes."""
