"""`python -m fuzz TARGET [LIBFUZZER_FLAG...]`: fuzz one target with atheris."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import atheris

from fuzz import FINDINGS, TARGETS

WORK = Path(__file__).parents[1] / ".cache" / "fuzz"
HANG_S = 60  # Instrumented code is many times slower, and the machine may be busy.


def main():
    arguments = argparse.ArgumentParser(prog="python -m fuzz")
    arguments.add_argument("target", choices=TARGETS)
    arguments.add_argument("flags", nargs=argparse.REMAINDER, help="libFuzzer's own")
    options = arguments.parse_args()
    with atheris.instrument_imports(include=["oopswatch", "fuzz"]):
        target = import_module(f"fuzz.{options.target}")

    corpus, dictionary = WORK / options.target, WORK / f"{options.target}.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    FINDINGS.mkdir(exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    dictionary.write_text("".join(f'"{_escaped(token)}"\n' for token in target.TOKENS))
    flags = (
        f"-dict={dictionary}",
        f"-artifact_prefix={FINDINGS / options.target}-",
        f"-timeout={HANG_S}",
        f"-report_slow_units={HANG_S}",
    )
    atheris.Setup([sys.argv[0], *flags, *options.flags, str(corpus)], target.check)
    atheris.Fuzz()


def _escaped(token):
    return "".join(f"\\x{byte:02x}" for byte in token)


main()
