"""The encoders' array operations: one protocol, which the `cpu` and `cuda` packages implement as peers."""
