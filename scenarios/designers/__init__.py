"""`design`: patterns, a selection or a protocol for a scenario. docs/design.md describes it."""
