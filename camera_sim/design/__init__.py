"""Patterns that suit a kind of scene and a camera's noise. docs/design.md describes the method."""
