"""What people decide about bugs.

Each decision makes one action, on all of its bugs or, by raising UnknownId or InvalidChange, on
none. It takes ids as a person typed them. Later crashes follow the decision.
"""
