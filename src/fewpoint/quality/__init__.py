"""How good labels are, and where they are wrong, without ground truth."""
