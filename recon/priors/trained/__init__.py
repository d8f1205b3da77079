"""The trained prior: a small network, its weights, and running it on a CPU."""
