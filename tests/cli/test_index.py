"""`oopswatch index`."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from oopswatch.cli import main
from oopswatch.kernelmap import KernelMap
from tests.kernelmap.trees import function, write_tree

DRIVER = {"acme.c": function("acme_open", "acme_reset", "kfree") + function("acme_reset")}


def index(*arguments):
    return CliRunner().invoke(main, ["index", *map(str, arguments)])


def test_a_map_that_is_in_use_can_be_built_again(tmp_path):
    tree, output = write_tree(tmp_path / "acme", DRIVER), tmp_path / "acme.map"
    assert "2 functions and 2 calls, from 1 file." in index(tree, "-o", output).output
    in_use = KernelMap([output])
    write_tree(tree, {"acme.c": function("acme_close")})
    assert index(tree, "-o", output).exit_code == 0
    assert in_use.call("acme_open", "acme_reset")
    assert KernelMap([output]).file_of("acme_close") == "acme.c"


def test_the_same_source_gives_the_same_bytes(tmp_path):
    for seed in "12":
        tree = write_tree(tmp_path / seed, DRIVER)
        command = [sys.executable, "-m", "oopswatch", "index", tree, "-o", f"{tree}.map"]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONHASHSEED": seed})
    assert (tmp_path / "1.map").read_bytes() == (tmp_path / "2.map").read_bytes()


@pytest.mark.parametrize(
    ("tree", "output", "message"),
    [
        ("absent", "a.map", "absent is not a folder"),
        ("notes", "a.map", "notes has no .c, .h or .S files"),
        ("acme", "absent/a.map", "there is no folder"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(tmp_path, tree, output, message):
    write_tree(tmp_path, {"acme/acme.c": function("acme_open"), "notes/README": "Hello"})
    result = index(tmp_path / tree, "-o", tmp_path / output)
    assert result.exit_code == 2
    assert message in result.output
    assert {path.name for path in tmp_path.iterdir()} == {"acme", "notes"}
