"""Finding the readings in a lab's log, which also holds bookkeeping, and may have gaps.

A reading that slips by one place spoils the whole picture, so whatever could shift them is settled or refused.
"""
