"""The default method for part segmentation. `method` has the algorithm, and `config` its constants."""
