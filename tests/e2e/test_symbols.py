"""File and line, from real debug information through each real tool."""

import os
import re
import shutil
from pathlib import Path

import pytest

from oopswatch import parse
from oopswatch.symbols import files
from tests.e2e.rig.cache import run
from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.kernel import OOPSLAB_SOURCE
from tests.e2e.rig.qemu import boot
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.stores import open_store, put
from tests.support.waiting import wait_until

MODULE_C = OOPSLAB_SOURCE / "oopslab.c"
MAIN_C = Path(__file__).parent / "vmlinux" / "init" / "main.c"


@pytest.fixture(scope="module")
def console_log(kernel, oopslab, tmp_path_factory):
    """A WARNING and then an oops, both in our module."""
    folder = tmp_path_factory.mktemp("guest")
    script = "insmod /oopslab.ko warn=1; rmmod oopslab; insmod /oopslab.ko"
    initramfs = build_initramfs(folder / "initramfs", script, [oopslab])
    boot(kernel, initramfs, serial=f"file:{folder}/console.log")
    return folder / "console.log"


@pytest.fixture(params=["addr2line", "llvm-symbolizer"])
def tool(request, tmp_path, monkeypatch):
    """Leaves oopswatch only this one, once the test calls it."""

    def use():
        (tmp_path / request.param).symlink_to(shutil.which(request.param))
        monkeypatch.setenv("PATH", str(tmp_path))
        files._modules.cache_clear()

    return use


def line_of(source, text):
    [number] = [n for n, line in enumerate(source.read_text().split("\n"), 1) if text in line]
    return number


def places(frames):
    return [
        (frame["function"], Path(frame["file"]).name, frame["line"], frame["inline"])
        for frame in frames
        if frame["file"] and frame["reliable"]
    ]


def parsed(*arguments):
    result = oopswatch("parse", "--format", "json", *arguments)
    assert result.exit_code == 0, result.output
    return json_lines(result.stdout)


def assert_is_the_located_oops(crash):
    assert crash["problems"] == []
    [place] = crash["traces"]
    assert places(place["frames"]) == [
        ("port_speed", "oopslab.c", line_of(MODULE_C, "port->speed"), True),
        ("oopslab_read_port", "oopslab.c", line_of(MODULE_C, "return port_speed("), False),
    ]
    [(function, file, line, _)] = places(crash["frames"])
    assert (function, file) == ("oopslab_crasher", "oopslab.c")
    assert line in (line_of(MODULE_C, '"result'), line_of(MODULE_C, "warn ?"))


def test_parse_locates_a_modules_frames(console_log, oopslab, tool):
    tool()
    warning, oops = parsed("--modules", oopslab.parent, console_log)
    assert_is_the_located_oops(oops)
    kernels_own = re.search(r"oopslab\.c:\d+", warning["report"])[0]
    assert warning["explanation"].endswith(f"It happened at {kernels_own}.")


def test_a_module_from_other_source_is_not_used(console_log, kernel, tmp_path):
    source = shutil.copytree(OOPSLAB_SOURCE, tmp_path / "edited")
    edited = MODULE_C.read_text().replace(
        'pr_info("result', 'msleep(1); msleep(2); pr_info("result'
    )
    (source / MODULE_C.name).write_text(edited)
    for crash in parsed("--modules", kernel.build_module(source), console_log):
        [problem] = crash["problems"]
        assert "is not the build that crashed; oopslab_crasher has another size" in problem
        assert (places(crash["frames"]), crash["traces"]) == ([], [])


def test_a_module_without_debug_information_is_refused(console_log, kernel):
    result = oopswatch("parse", "--modules", kernel.stock_module("netconsole"), console_log)
    assert result.exit_code == 2
    assert "has no debug information" in result.stderr


def build_vmlinux(path, *options):
    """Returns a report whose trace returns from the inlined call."""
    flags = ("-g", "-O2", "-static", "-nostdlib", "-Wl,-e,start_kernel", *options)
    run("gcc", *flags, "-o", path, MAIN_C)
    start, size = re.search(r"(\w+) (\w+) T start_kernel", run("nm", "-S", path)).groups()
    code = run("objdump", "--disassemble=start_kernel", "--no-show-raw-insn", path)
    offset = int(re.search(r"call .*\n *(\w+):", code)[1], 16) - int(start, 16)
    return (
        "Kernel panic - not syncing: no ticks\n"
        "CPU: 0 PID: 1 Comm: swapper Not tainted 6.1.0 #7\n"
        f"Call Trace:\n <TASK>\n start_kernel+{offset:#x}/{int(size, 16):#x}\n </TASK>\n"
    )


@pytest.mark.parametrize("width", ["-m64", "-m32 -fno-pic"])
def test_parse_locates_a_kernels_frames_in_its_tree(tmp_path, tool, width):
    (log := tmp_path / "log").write_text(build_vmlinux(tmp_path / "vmlinux-6.1.0", *width.split()))
    tool()
    [crash] = parsed("--vmlinux", tmp_path / "vmlinux-{kernel}", log)
    assert [(each["function"], each["file"], each["line"]) for each in crash["frames"]] == [
        ("setup", "init/main.c", line_of(MAIN_C, "the call")),
        ("start_kernel", "init/main.c", line_of(MAIN_C, "its caller")),
    ]


def test_a_kernel_is_read_again_once_it_is_rebuilt(tmp_path):
    vmlinux, log = tmp_path / "vmlinux", tmp_path / "log"
    for level in ("-O2", "-O0"):
        log.write_text(build_vmlinux(vmlinux, level))
        [crash] = parsed("--vmlinux", vmlinux, log)
        assert len(places(crash["frames"])) == 2


def test_another_kernel_is_not_used_but_the_right_module_is(console_log, kernel, oopslab, tmp_path):
    build_vmlinux(vmlinux := tmp_path / "vmlinux")
    _, oops = parsed("--vmlinux", vmlinux, "--modules", oopslab, console_log)
    assert oops["problems"].pop().endswith(f"it is for 6.1.0, not {kernel.release}.")
    assert_is_the_located_oops(oops)


def alerted_oops(console_log, oopslab, folder, **options):
    """The oops as a daemon with the module's symbols announces it, and the daemon's exit status."""
    (config := folder / "oopswatch.toml").write_text(
        f"[[source]]\nsource = '{console_log}'\nfrom_start = true\nmodules = ['{oopslab}']\n"
    )
    with webhook_inbox() as inbox:
        arguments = ("--config", config, "--state", folder / "state", "--webhook", inbox.url)
        with running_daemon(*arguments, **options) as daemon:
            wait_until(lambda: len(inbox.alerts) == 2)
            return inbox.alerts[1]["crash"], daemon.stop()


def test_an_alert_has_file_and_line(console_log, oopslab, tmp_path):
    crash, _ = alerted_oops(console_log, oopslab, tmp_path)
    assert_is_the_located_oops(crash)


def test_a_tool_that_hangs_holds_up_neither_alert_nor_exit(console_log, oopslab, tmp_path):
    hanging = tmp_path / "addr2line"
    hanging.write_text('#!/bin/sh\nwhile [ -d "/proc/$PPID" ]; do sleep 0.2; done\n')
    hanging.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    crash, status = alerted_oops(console_log, oopslab, tmp_path, env=environment)
    assert (crash["function"], crash["traces"], status) == ("oopslab_read_port", [], 0)


async def test_report_adds_source_lines_to_a_crash_that_was_stored_without(tmp_path):
    log = build_vmlinux(vmlinux := tmp_path / "vmlinux")
    async with open_store(tmp_path / "state") as store:
        stored = await put(store, *parse(log, "vm1"))
    result = oopswatch("report", "--state", store.folder, "--vmlinux", vmlinux, stored.bug.id)
    inlined = f" setup init/main.c:{line_of(MAIN_C, 'the call')} [inline]\n start_kernel+0x"
    assert inlined in result.stdout.partition("Report:")[2]


def test_report_refuses_another_builds_vmlinux(tmp_path):
    (log := tmp_path / "log").write_text(build_vmlinux(tmp_path / "vmlinux").replace("#7", "#8"))
    result = oopswatch("report", "--vmlinux", tmp_path / "vmlinux", log)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "is not the build that crashed" in result.stderr
