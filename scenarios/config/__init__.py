"""Scenario files: their tables, and how they are loaded."""
