"""Many runs of one scenario: data sets and sweeps."""
