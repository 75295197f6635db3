"""Loading the pretrained models, and how each is built."""
