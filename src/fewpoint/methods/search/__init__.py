"""One-class search: find the objects that look like the examples, under any rotation about the vertical."""
