"""The estimators that Python users call."""
