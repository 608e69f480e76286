"""Stage 3, tokens to assignments: decide which dump printed each line.

Nothing here names a family of reports or an architecture; it reads their traits.
"""
