"""What a survey observes: radial kernels, and the components that they are built from."""
