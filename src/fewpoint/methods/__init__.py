"""The labelling methods and their registry."""
