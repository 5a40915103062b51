"""Methods for part segmentation and shape classification."""
