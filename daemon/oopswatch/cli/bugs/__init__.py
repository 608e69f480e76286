"""The commands that read and change the bugs in a state folder."""
