"""QUEST, the Seg-PN correction and Meta-3DSeg. They need PyTorch and are imported on demand."""
