"""Data moves from sources to the parser, the store, then alerts. Imports never point back."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oopswatch import store
from tests.support.logs import GPF_LOG, ROOT

PACKAGE = ROOT / "daemon" / "oopswatch"

LEAVES = {"runtime", "text"}
"""What any part may import."""
PARSER = {"kernel", "kernelmap"}
REPORTS = {*PARSER, "upstream", "grouping", "fixes"}
PARTS = {
    *REPORTS,
    *("logfiles", "sources", "consoles", "store", "symbols", "intake", "retention"),
    *("operations", "alerts", "fleet", "web"),
}
MAY_IMPORT = {
    **{leaf: set() for leaf in sorted(LEAVES)},
    "logfiles": set(),
    "consoles": set(),
    "sources": {"consoles", "logfiles"},
    "kernelmap": set(),
    "kernel": {"kernelmap"},
    "grouping": PARSER,
    "fixes": {*PARSER, "grouping"},
    "upstream": {*PARSER, "fixes"},
    "symbols": {"kernel", "fixes"},
    "runner": {*PARSER, "grouping"},
    "store": {*PARSER, "grouping"},
    "intake": {*PARSER, "sources", "consoles", "store"},
    "retention": {"consoles", "store"},
    "operations": {*REPORTS, "logfiles", "consoles", "store", "symbols"},
    "alerts": {*REPORTS, "consoles", "store"},
    "fleet": {"kernel", "consoles", "store", "alerts"},
    "web": {*REPORTS, "consoles", "store", "logfiles", "operations"},
    "config": PARTS,
    "service": {*PARTS, "config"},
    "cli": {*PARTS, "runner", "config", "service"},
    "__init__": PARSER,
    "__main__": {"cli"},
}
IMPURE = {
    *("aiofiles", "asyncio", "io", "logging", "os", "pathlib", "random", "socket", "sqlite3"),
    *("structlog", "subprocess", "threading", "time"),
}
NEED_NO_DECLARING = {"oopswatch", "pydantic_core", "_typeshed", "compression"}  # Last: 3.14's.
FEATURES = {"gce", "nats"}
SQL_CALL = re.compile(r"\.execute(?:many|script)?\(")
RUNS_A_JOB = re.compile(r"\b_?store\.(?:read|write|connections)\b")
PARSING = re.compile(
    r"\b(?:search|match|fullmatch|findall|finditer|sub)\([^()]*\.(?:report|title)\b"
    r"|[a-z]\.(?:report|title)\.(?:r?partition|r?find|removeprefix)\("
)
SLOW_TO_IMPORT = {"aiohttp", "asyncio", "prometheus_client", "pydantic", "rich", "structlog"}


def files_of(part):
    return [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]


def imports_in(path):
    """The dotted name of everything that a file imports, late and type-only imports included."""
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(part):
    return chain.from_iterable(map(imports_in, files_of(part)))


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def test_every_part_has_a_rule():
    parts = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {part.removesuffix(".py") for part in parts} <= set(MAY_IMPORT)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way(part):
    used = {name.split(".")[1] for name in imports_of(part) if name.startswith("oopswatch.")}
    assert used - {part} - LEAVES <= MAY_IMPORT[part]


def test_no_files_import_each_other():
    modules = {module_of(path): path for path in PACKAGE.rglob("*.py")}

    def file_of(name):
        return name if name in modules else name.rpartition(".")[0]

    graph = {
        module: {file_of(name) for name in imports_in(path)} & modules.keys()
        for module, path in modules.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)  # Or it raises.


def test_only_the_store_and_the_index_of_commits_speak_sql():
    speakers = [path for path in PACKAGE.rglob("*.py") if SQL_CALL.search(path.read_text())]
    assert {path.relative_to(PACKAGE).parts[0] for path in speakers} == {"store", "fixes"}


def test_others_use_only_what_the_store_offers_and_hand_it_no_function_to_run():
    for path in {*PACKAGE.rglob("*.py")} - {*files_of("store")}:
        imported = [name.split(".", 2) for name in imports_in(path)]
        names = {name[-1] for name in imported if name[:2] == ["oopswatch", "store"]}
        assert names <= set(store.__all__), path
        assert not RUNS_A_JOB.findall(path.read_text()), path


def test_the_parser_has_no_io_clock_or_logging():
    assert not {name.split(".")[0] for name in imports_of("kernel")} & IMPURE


def test_nothing_outside_the_parser_reads_its_tables_or_takes_a_report_or_title_apart():
    for path in {*PACKAGE.rglob("*.py")} - {*files_of("kernel")}:
        inner = (name.split(".") for name in imports_in(path))
        assert not [name for name in inner if name[1:2] == ["kernel"] and name[3:]], path
        assert not PARSING.findall(path.read_text()), path


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (each for name, each in project["optional-dependencies"].items() if name in FEATURES)
    requirements = chain(project["dependencies"], *extras)
    declared = {canonicalize_name(Requirement(text).name) for text in requirements}
    imported = {name.split(".")[0] for part in MAY_IMPORT for name in imports_of(part)}
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - NEED_NO_DECLARING:
        assert declared & set(map(canonicalize_name, providers.get(module, [module]))), module


def test_parse_loads_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "oopswatch", "parse", GPF_LOG]
    timings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "click" in loaded
    assert not loaded & SLOW_TO_IMPORT
