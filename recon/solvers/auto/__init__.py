"""The default method, for cameras, scans and stacks."""
