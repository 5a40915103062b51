"""File-to-file runs: examples, relabelling, batches and Dask."""
