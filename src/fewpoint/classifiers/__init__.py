"""Class scores from features and examples."""
