"""Training the prior of `--effort best`. Only this package needs PyTorch."""
