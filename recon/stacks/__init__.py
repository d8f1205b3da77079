"""Denoising stacks of channels. Inside, a stack is float32 or complex64 [channel, frame, y, x]."""
