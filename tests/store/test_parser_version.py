"""PARSER_VERSION must rise whenever the parser gives a known report other keys or another cause.

Stored bugs are re-keyed only then; otherwise they would be announced again after an upgrade.
"""

import os
from pathlib import Path

from oopswatch import parse
from oopswatch.grouping import Signature
from oopswatch.store.recording.rekeying import PARSER_VERSION
from tests.kernel.samples import SAMPLES, crashes_in
from tests.support.logs import lab_logs

GOLDEN = Path(__file__).with_name("titles.txt")
ADVICE = (
    "If the file's version has been released, raise PARSER_VERSION. Then run this test with "
    "REFRESH_TITLES=1, and review the difference."
)


def readings():
    """A line for each kind and architecture, and for some real captures."""
    found = {sample.name: crashes_in(sample.lines) for sample in SAMPLES}
    found |= {log.name: parse(log.read_bytes()) for log in lab_logs("lab-chatter/smp-0*r.log")}
    described = {
        name: " ".join(
            f"{each.keys} {list(filter(None, each.cause))}" for each in map(Signature.of, crashes)
        )
        for name, crashes in sorted(found.items())
    }
    return {"version": str(PARSER_VERSION)} | described


def test_the_parser_keys_known_reports_as_its_version_did():
    found = readings()
    if os.environ.get("REFRESH_TITLES"):
        GOLDEN.write_text("".join(f"{name}\t{text}\n" for name, text in found.items()))
    golden = dict(line.split("\t") for line in GOLDEN.read_text().splitlines())
    assert {name: found.get(name, text) for name, text in golden.items()} == golden, ADVICE
