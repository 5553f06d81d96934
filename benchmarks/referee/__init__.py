"""A simulated language model with known ground truth. See README.md."""
