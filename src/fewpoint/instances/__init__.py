"""Split classes into objects, and measure the objects."""
