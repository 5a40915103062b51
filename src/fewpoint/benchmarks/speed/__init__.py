"""`fewpoint benchmark speed`: every feature beside a baseline, and the papers' methods on a GPU beside the CPU."""
