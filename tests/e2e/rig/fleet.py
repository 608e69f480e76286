"""Edges and hubs as real processes, which can be killed and started again."""

import json
from contextlib import ExitStack
from urllib.error import HTTPError

from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG, GPF_TITLE


def crash_text(function):
    """A real crash, blamed on another function. The bug's title is `title_of(function)`."""
    return GPF_LOG.read_text().replace(GPF_TITLE.split()[-1], function)


def title_of(function):
    return f"general protection fault in {function}"


class Node:
    """A daemon with a folder of its own."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self.daemon = folder, stack, None
        self.config, self.state, self.console = folder / "o.toml", folder / "state", folder / "log"
        folder.mkdir()
        self.console.touch()

    def configure(self, text):
        self.config.write_text(f'state = "{self.state}"\n{text}')

    def start(self, *arguments, **options):
        started = running_daemon("--config", self.config, *arguments, **options)
        self.daemon = self._stack.enter_context(started)
        return self

    def kill(self):
        self.daemon.process.kill()
        self.daemon.process.wait()

    def crash(self, *functions):
        with self.console.open("a") as console:
            console.writelines(map(crash_text, functions))

    def api(self, path):
        return json.loads(self.daemon.get(f"/api/v1/{path}"))

    def counts(self):
        return {bug["title"]: bug["count"] for bug in self.api("bugs")["items"]}

    def problems(self):
        try:
            return json.loads(self.daemon.get("/healthz"))["problems"]
        except HTTPError as error:
            return json.load(error)["problems"]

    def is_connected(self):
        return self.daemon.metric("oopswatch_fleet_connected") == 1

    def messages(self, outcome):
        return self.daemon.metric("oopswatch_fleet_messages_total", outcome=outcome)


class Fleet(ExitStack):
    """Kills its daemons when it closes."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def node(self, name, settings):
        node = Node(self._folder / name, self)
        node.configure(settings)
        return node

    def edge(self, name, url, settings=""):
        node = self.node(name, "")
        node.configure(f"""
            [[source]]
            source = "{node.console}"
            name = "ttyS0"
            from_start = true
            [fleet]
            name = "{name}"
            forward = "{url}"
            {settings}
        """)
        return node.start()

    def hub(self, url, settings="", name="hub"):
        return self.node(name, f'[[source]]\nsource = "{url}"\n[fleet]\n{settings}').start()
