"""The train-free Seg-NN and Point-NN encoders."""
