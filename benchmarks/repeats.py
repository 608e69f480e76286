"""How many new bugs the store opens for damaged or tangled repeats of bugs that it knows.

python benchmarks/repeats.py FOLDER...

Each FOLDER is a set of the labelled corpus whose cases.json names each crash's undisturbed report.
"""

import asyncio
import json
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry

from oopswatch import parse
from oopswatch.store import Batch, Cursor, Store


async def new_bugs(store, path):
    """Store a log's crashes as a console of its own, and return those that opened a bug."""
    name = str(path)
    crashes = [
        replace(crash, id=store.crash_id(name, 0, crash.offset))
        for crash in parse(path.read_bytes(), name)
    ]
    results = await store.commit(Batch(name, crashes, Cursor(0, path.stat().st_size)))
    return [each.crash for each in results if not each.before and each.crash.severity != "notice"]


async def main(state, folders):
    repeats = {
        folder / case["file"]: [(folder / crash["alone"]).resolve() for crash in case["crashes"]]
        for folder in folders
        for case in json.loads((folder / "cases.json").read_text())
    }
    store = await Store.open(state, CollectorRegistry())
    for original in sorted({path for paths in repeats.values() for path in paths}):
        await new_bugs(store, original)
    opened = [crash for path in repeats for crash in await new_bugs(store, path)]
    await store.close()
    for crash in opened:
        print(f"{crash.source}: {crash.title}")
    print(f"{len(opened)} new bugs from {sum(map(len, repeats.values()))} repeats")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), [Path(each) for each in sys.argv[1:]]))
