"""Finding a stack's noise from the stack alone. `finding.find_noise` is the way in, and docs/denoising.md has the method."""
