"""PNG images of point clouds."""
