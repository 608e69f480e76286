"""The daemon that the browser tests share, and the steps that they have in common."""

import itertools
import json
from http.server import BaseHTTPRequestHandler

from tests.support.cli import oopswatch
from tests.support.logs import WARNING_LOG
from tests.support.waiting import wait_until

PHONE = {"width": 390, "height": 740}
LONG_NAME = "the_webhook_of_the_kernel_team_on_call_in_the_second_data_centre"

_uptimes_s = itertools.count(10)

CONFIG = """
[[source]]
source = "{folder}/{{pool}}_case*.log"
from_start = true

[[source]]
source = "{folder}/quiet.log"
name = "quiet"
expect_output_every = "0.1s"

[[source]]
source = "exec:sh -c 'sleep 0.5; exit 255'"
name = "dead-board"

[alerts]
source_down_after_s = 1

[[webhook]]
name = "{long_name}"
url = "{receiver}/busy"
labels = {{ pool = "busy" }}

[[webhook]]
name = "picky"
url = "{receiver}/picky"
labels = {{ pool = "storm" }}
storm_alerts = 1
storm_window_s = 2

[[webhook]]
name = "watcher"
url = "{receiver}/watcher"
events = ["source.down"]

[[action]]
name = "dump"
command = ["/bin/sh", "-c", "echo 'no <b>space</b> left'; exit 3"]
events = ["bug.new"]
labels = {{ pool = "dumped" }}
"""


class Receiver(BaseHTTPRequestHandler):
    """Answers each path with the status in the server's `statuses`, or else with 204."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.statuses.get(self.path, 204))
        self.send_header("Retry-After", "600")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def warning_in(function, kernel="6.1.195"):
    """A real WARNING, renamed so that each test has bugs of its own."""
    text = WARNING_LOG.read_text()
    start, end = text.index("[    6.597726]"), text.index("[    7.804421]")
    text = text[start:end].replace("txq_drain", function).replace("6.1.195", kernel)
    return text.replace("[    6.", f"[{next(_uptimes_s):5}.")


class Lab:
    """A daemon with a folder of consoles. Each test keeps to names that start with `prefix`."""

    _numbers = itertools.count(100)

    def __init__(self, daemon, folder, statuses):
        self.daemon, self.url, self.statuses, self._folder = daemon, daemon.url, statuses, folder
        self.prefix = f"case{next(self._numbers)}"
        self.bugs_url = f"{self.url}/?q={self.prefix}"

    def log(self, console="vm", pool="ci"):
        return self._folder / f"{pool}_{self.prefix}-{console}.log"

    def print(self, text, **where):
        with self.log(**where).open("a") as file:
            file.write(text)

    def crash(self, *names, kernel="6.1.195", **where):
        """Print a WARNING for each name, and wait until they are stored. Returns the last bug."""
        expected = sum(bug["count"] for bug in self.bugs()) + len(names)
        self.print("".join(warning_in(f"{self.prefix}_{each}", kernel) for each in names), **where)
        wait_until(lambda: sum(bug["count"] for bug in self.bugs()) == expected, poll_s=0.05)
        return self.bug(names[-1])

    def title(self, name):
        return f"WARNING in {self.prefix}_{name}"

    def get(self, path):
        return json.loads(self.daemon.get(f"/api/v1/{path}"))

    def command(self, *arguments):
        result = oopswatch(*arguments, "--state", self._folder / "state")
        assert result.exit_code == 0, result.output

    def refused(self, target):
        return self.get(f"deliveries?target={target}&state=refused")["items"]

    def bugs(self):
        return self.get(f"bugs?q={self.prefix}_&limit=500")["items"]

    def bug(self, name):
        return next(bug for bug in self.bugs() if bug["title"] == self.title(name))

    def states(self):
        """Each bug's state, by its name."""
        return {bug["title"].rpartition("_")[2]: bug["state"] for bug in self.bugs()}


def poll(page):
    """Have the page refresh now, as it does every two seconds."""
    page.evaluate("import('/static/live.js').then((live) => live.refresh())")


def decide(page, menu, **fields):
    """Open a menu, fill its fields, and press its button."""
    page.locator("summary", has_text=menu).click()
    for name, value in fields.items():
        page.locator(f".menu[open] [name={name.rstrip('_')}]").fill(value)
    page.locator(".menu[open] button").click()


def fits(page):
    """Whether the page needs no scrolling sideways."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
