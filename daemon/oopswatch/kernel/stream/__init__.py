"""The stages wired together for one stream of bytes, and what is remembered between crashes."""
