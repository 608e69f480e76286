"""Damaging a database that is closed."""

import sqlite3
from contextlib import closing

PAGE = 4096


def ask(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchone()[0]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def wreck_table(path, table):
    root = ask(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    overwrite(path, (root - 1) * PAGE, b"\xa5" * PAGE)
