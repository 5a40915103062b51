"""Coordinate frames, scan statistics, tiles and halos."""
