"""Many daemons, one list of bugs: edges publish to NATS JetStream, and a hub reads it.

nats-py is optional. `member` imports the modules that need it only once it has a role.
"""
