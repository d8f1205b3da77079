"""What images are assumed to be like."""
