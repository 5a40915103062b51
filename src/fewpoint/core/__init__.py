"""The point cloud type, errors, metrics, progress reporting and the thread pool."""
