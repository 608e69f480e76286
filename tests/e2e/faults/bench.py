"""The installed daemon with a file, a socket and a webhook, to inject faults into."""

import os
import shutil
from contextlib import closing, contextmanager

from tests.e2e.faults.peers import Guest, counts, problems, toml_table, webhook
from tests.support.daemon import running_daemon
from tests.support.intake import append, warning
from tests.support.waiting import wait_until


class Bench:
    def __init__(self, installed, folder, guest, hook):
        self.installed, self.folder, self.guest, self.hook = installed, folder, guest, hook
        self.state, self.log = folder / "state", folder / "console.log"
        self.log.touch()
        self.expected = {}
        """Each bug's title and count."""

    @contextmanager
    def running(self, *tables, under=(), env=None):
        """The daemon, once it reads both consoles. `under` is a command that runs it."""
        config = self.folder / "oopswatch.toml"
        sources = (
            toml_table("source", source=str(self.log), name="file", from_start=True),
            toml_table("source", source=self.guest.source, name="socket"),
        )
        config.write_text("".join([*sources, self.hook.table(), *tables]))
        arguments = ("--config", config, "--state", self.state)
        command, env = [*under, self.installed], os.environ | (env or {})
        with running_daemon(*arguments, command=command, env=env) as daemon:
            wait_until(lambda: daemon.metric("oopswatch_sources", state="up") >= 2)
            yield daemon

    def crash(self, daemon, function):
        """Have each console print a bug of its own, and wait until the daemon has read both."""
        texts = [self.expect(f"{function}_{console}") for console in ("file", "socket")]
        due = daemon.metric("oopswatch_read_bytes_total") + sum(map(len, texts))
        append(self.log, texts[0])
        self.guest.write(texts[1])
        wait_until(lambda: daemon.metric("oopswatch_read_bytes_total") >= due)

    def expect(self, function):
        """The text of a crash that must be counted and announced."""
        title = f"WARNING in {function}"
        self.expected[title] = self.expected.get(title, 0) + 1
        return warning(function)

    def assert_recovered(self, daemon):
        """Health is good, each crash was counted once, and each bug was announced under one id."""
        wait_until(lambda: self.hook.announced().keys() >= self.expected.keys())
        wait_until(lambda: not problems(daemon))
        wait_until(lambda: sum(counts(daemon).values()) >= sum(self.expected.values()))
        assert counts(daemon) == self.expected
        announced = {title: len(ids) for title, ids in self.hook.announced().items()}
        assert announced == dict.fromkeys(self.expected, 1)

    def altered(self, module, code):
        """The environment for another release: ours, with `code` at the end of `module`."""
        [package] = self.installed.parents[1].glob("lib/*/site-packages/oopswatch")
        copy = shutil.copytree(package, self.folder / "release" / "oopswatch")
        append(copy / module, code.encode())
        return {"PYTHONPATH": str(copy.parent)}


@contextmanager
def bench_in(folder, installed):
    with closing(Guest(folder / "serial.sock")) as guest, webhook() as hook:
        yield Bench(installed, folder, guest, hook)
