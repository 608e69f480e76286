"""Runs one command, passes its output through, and finds the crashes in it.

It needs no event loop, thread, port or file, so that hundreds of runs fit on one machine.
`loop.run_job` is the way in. Nothing is imported here, since `parse` needs only `findings`.
"""
