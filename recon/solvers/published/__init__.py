"""The two papers' methods, and their baselines."""
