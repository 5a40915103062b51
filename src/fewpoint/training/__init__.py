"""Training loops for the networks."""
