"""Many daemons, one list of bugs: edges publish to NATS JetStream, and a hub reads it.

Its libraries are optional. `role` imports the modules that need them only on an edge or a hub.
"""
