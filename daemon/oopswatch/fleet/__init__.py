"""Many daemons, one list of bugs: edges publish to NATS JetStream, and a hub reads it.

Its libraries are optional. `member` imports the modules that need them only once it has a role.
"""
