"""Voxel grids, neighbors, sampling, local covariance, graphs and segments."""
