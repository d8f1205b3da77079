"""Tables of numbers in text, as instruments, people and spreadsheets save them.

NumPy's `loadtxt` and Python's `csv` do the parsing. This package tells them how a file is written, and where its numbers start.
"""
