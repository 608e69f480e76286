"""`python -m fuzz TARGET [LIBFUZZER_FLAG...]`: fuzz one target with atheris."""

import argparse
import random
import sys
from functools import partial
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
    mutators = (
        {"custom_mutator": partial(_mutate, target.mutate)} if hasattr(target, "mutate") else {}
    )
    atheris.Setup([sys.argv[0], *flags, *options.flags, str(corpus)], target.check, **mutators)
    atheris.Fuzz()


def _mutate(own_mutation, data, max_size, seed):
    """Half of the time the target's own mutation, else libFuzzer's."""
    chance = random.Random(seed)
    if chance.random() < 0.5:
        return atheris.Mutate(data, max_size)
    return own_mutation(data, chance)[:max_size]


def _escaped(token):
    return "".join(f"\\x{byte:02x}" for byte in token)


main()
