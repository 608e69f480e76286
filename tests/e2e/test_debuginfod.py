"""Symbols that nobody names: installed ones, and those of elfutils' real server on loopback."""

import asyncio
import html
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from oopswatch import parse
from oopswatch.config import Config
from oopswatch.service import source_lines
from oopswatch.store.queries import reports
from oopswatch.symbols import debuginfod, places
from oopswatch.symbols.background import Annotator
from tests.e2e.rig.cache import run
from tests.e2e.rig.fleet import Fleet
from tests.e2e.rig.nats import nats_server
from tests.e2e.test_symbols import MAIN_C, build_vmlinux, line_of, parsed
from tests.support.cli import json_lines, oopswatch
from tests.support.inbox import webhook_inbox
from tests.support.ports import free_port
from tests.support.stores import open_store, put, rows
from tests.support.waiting import DEADLINE_S, wait_until

LOOPBACK_C = Path(__file__).parent / "rig" / "loopback.c"
LINES = [("init/main.c", line_of(MAIN_C, each)) for each in ("the call", "its caller")]
NO_LINES = [(None, None)]


class Build:
    """A vmlinux, and the log of a WARNING in it."""

    def __init__(self, folder):
        (folder / "build").mkdir()
        self.vmlinux, self.log = folder / "build" / "vmlinux", folder / "console.log"
        report = build_vmlinux(self.vmlinux, "-Wl,--build-id")
        self.id = re.search(r"Build ID: (\w+)", run("readelf", "-n", self.vmlinux))[1]
        stack = report.partition("\n")[2].replace("#7", f"#7 {self.id}")
        header = f"WARNING: CPU: 0 PID: 1 at init/main.c:{LINES[1][1]} {stack.split()[-2]}"
        self.text = f"{header}\n{stack}---[ end trace 0000000000000000 ]---\n"
        self.log.write_text(self.text)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "client-cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(places, "ROOT", tmp_path / "root")
    monkeypatch.setattr(places, "RELIST_S", 1e-6)
    yield Build(tmp_path)
    debuginfod.stop()


@contextmanager
def serving(build):
    """debuginfod with this build. Gives its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def has_scanned():
        with (
            suppress(OSError),
            build_opener(ProxyHandler({})).open(f"{url}/buildid/{build.id}/debuginfo"),
        ):
            return True

    command = ["debuginfod", "-p", str(port), "-d", ":memory:", "-F", build.vmlinux.parent]
    run("gcc", "-shared", "-fPIC", "-o", shim := build.log.with_name("loopback.so"), LOOPBACK_C)
    with subprocess.Popen(command, env={"PATH": os.defpath, "LD_PRELOAD": str(shim)}) as process:
        try:
            wait_until(has_scanned, poll_s=0.1)
            yield url
        finally:
            process.kill()


@pytest.fixture
def server(build, monkeypatch):
    with serving(build) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        yield url


def lines(record):
    return [(frame["file"], frame["line"]) for frame in record["frames"]]


def install(build, template):
    path = places.ROOT / template.format(kernel="6.1.0")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build.vmlinux.read_bytes())
    return path


@pytest.mark.parametrize(
    "place", ["usr/lib/debug/boot/vmlinux-6.1.0", "usr/lib/debug/lib/modules/6.1.0/vmlinux"]
)
def test_installed_symbols_are_found(build, place):
    install(build, place)
    assert [lines(each) for each in parsed(build.log)] == [LINES]


def test_a_stripped_file_is_passed_over_and_another_build_is_named(build):
    run("strip", install(build, "boot/vmlinux-6.1.0"))
    assert [each["problems"] for each in parsed(build.log)] == [[]]
    build_vmlinux(build.vmlinux, "-O0")
    install(build, "lib/modules/6.1.0/build/vmlinux")
    [crash] = parsed(build.log)
    assert lines(crash) == NO_LINES
    assert "build/vmlinux is not the build that crashed" in crash["problems"][0]


def test_a_server_has_the_symbols_and_the_cache_keeps_them(build, monkeypatch):
    with serving(build) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert [lines(each) for each in parsed(build.log)] == [LINES]
    debuginfod.stop()
    assert [lines(each) for each in parsed(build.log)] == [LINES]


def test_the_client_is_not_run_without_the_variable(build, tmp_path, monkeypatch):
    monkeypatch.setattr(debuginfod, "CLIENT", str(tmp_path / "missing"))
    assert [each["problems"] for each in parsed(build.log)] == [[]]
    monkeypatch.setenv("DEBUGINFOD_URLS", "http://127.0.0.1:1")
    assert "install debuginfod's client" in parsed(build.log)[0]["problems"][0]


async def test_show_adds_the_lines_and_prints_the_source(build, server, tmp_path, monkeypatch):
    async with open_store(tmp_path / "state") as store:
        stored = await put(store, *parse(build.text, "vm1"))
    shown = oopswatch("show", "--state", store.folder, stored.bug.id).stdout
    assert re.search(r"Source init/main.c:\d+ \(from debuginfod\)", shown)
    assert re.search(r"> \d+ +setup\(\);", shown)
    monkeypatch.delenv("DEBUGINFOD_URLS")
    result = oopswatch("show", "--state", store.folder, "--format", "json", stored.bug.id)
    [record] = json_lines(result.stdout)
    assert (lines(record["crash"]), record["bug"]["count"]) == (LINES, 1)


@pytest.mark.parametrize("release", ["6.1.0", "6.1.0-00001-g{commit}"])
async def test_show_prints_the_source_of_the_releases_own_commit(build, tmp_path, release):
    tree = shutil.copytree(MAIN_C.parents[1], tmp_path / "linux")
    git = partial(run, "git", "-C", tree, "-c", "user.name=A", "-c", "user.email=a@example.com")
    for command in (
        "init",
        "add .",
        "commit -m First",
        "tag v6.1",
        "rm init/main.c",
        "commit -m Later",
    ):
        git(*command.split())
    release = release.format(commit=git("rev-parse", "v6.1")[:12])
    async with open_store(tmp_path / "state") as store:
        stored = await put(store, *parse(build.text.replace("6.1.0", release), "vm1"))
    show = partial(oopswatch, "show", "--state", store.folder, stored.bug.id, "--tree")
    assert re.search(r"> \d+ +setup\(\);", show(tree).stdout)
    refused = show(tmp_path / "build")
    assert (refused.exit_code, "not a git repository" in refused.stderr) == (2, True)


async def test_show_uses_the_paths_of_the_crashs_own_source(build, tmp_path):
    async with open_store(tmp_path / "state") as store:
        [crash] = parse(build.text)
        own = await put(store, replace(crash, source="/a/vm1.log"))
        other = await put(store, replace(crash, source="/b/vm1.log"))
    (config := tmp_path / "o.toml").write_text(
        f"state = '{store.folder}'\n[[source]]\nsource = '/b/*.log'\n"
        f"[[source]]\nsource = '/a/{{vm}}.log'\nvmlinux = '{build.vmlinux}'\n"
    )
    for stored, expected in ((own, LINES), (other, NO_LINES)):
        result = oopswatch("show", "--config", config, "--format", "json", stored.crash.id)
        assert lines(json_lines(result.stdout)[0]["crash"]) == expected


@pytest.mark.parametrize("is_restarted", [False, True])
async def test_a_stored_crash_gains_its_lines_when_symbols_arrive(build, tmp_path, is_restarted):
    async with open_store(tmp_path / "state") as store, asyncio.timeout(DEADLINE_S):
        job = source_lines.SourceLines(store, Annotator(), Config())
        stored = await put(store, *parse(build.text, "vm1"))
        job = source_lines.SourceLines(store, Annotator(), Config()) if is_restarted else job
        tables = [f"SELECT * FROM {name}" for name in ("bugs", "crashes", "variants", "outbox")]
        before = [await rows(store, query) for query in tables]
        running = asyncio.create_task(job.run())

        async def later():
            store.clock.skip(source_lines.CHECK_EVERY_S)
            await asyncio.sleep(0.01)
            return lines((await reports.by_id(store, stored.crash.id)).to_dict())

        assert [await later() for _ in range(3)] == [NO_LINES] * 3
        install(build, places.INSTALLED_KERNELS[0])
        while (found := await later()) == NO_LINES:
            pass
        running.cancel()
        assert found == LINES
        assert [await rows(store, query) for query in tables] == before


def test_a_silent_server_holds_up_neither_alert_nor_exit(build, tmp_path, monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Fleet(tmp_path) as fleet,
        webhook_inbox() as inbox,
    ):
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        node = fleet.node("alone", f"[[source]]\nsource = '{build.log}'\nfrom_start = true\n")
        node.start("--webhook", inbox.url)
        crash = wait_until(lambda: inbox.alerts)[0]["crash"]
        assert crash["problems"] == ["Symbols were not used: they are still being downloaded."]
        assert node.daemon.stop() == 0


@pytest.mark.parametrize("from_server", [False, True])
def test_a_hub_has_the_symbols_for_its_edges(build, tmp_path, monkeypatch, from_server):
    with (
        serving(build) as url,
        nats_server(tmp_path) as nats,
        Fleet(tmp_path) as fleet,
        webhook_inbox() as inbox,
    ):
        edge = fleet.edge("lab-a", nats.url)
        settings = f"[[source]]\nsource = '{nats.url}'\n"
        if from_server:
            monkeypatch.setenv("DEBUGINFOD_URLS", url)
            assert debuginfod.fetch(build.id, None)
        else:
            settings += f"vmlinux = '{build.vmlinux}'\n"
        hub = fleet.node("hub", settings).start("--webhook", inbox.url)
        edge.console.write_text(build.text)
        crash = wait_until(lambda: inbox.alerts)[0]["crash"]
        assert lines(crash) == LINES
        address = f"crashes/{crash['id']}"
        assert [lines(each.api(address)["crash"]) for each in (hub, edge)] == [LINES, NO_LINES]
        assert hub.api(f"{address}/excerpt") == edge.api(f"{address}/excerpt")
        if from_server:
            wait_until(lambda: "/* its caller */" in html.unescape(hub.daemon.get(f"/{address}")))
