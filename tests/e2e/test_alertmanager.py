"""From a console to a real Alertmanager, and on to its own receiver."""

import re
import socket
import subprocess
from contextlib import contextmanager

from tests.e2e.rig.debian import unpack
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.logs import GPF_LOG, GPF_TITLE
from tests.support.waiting import wait_until

WITH_ITS_OWN_SHARE = ("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"')
"""Debian's build reads its templates from /usr/share, and exits without them."""


@contextmanager
def alertmanager(folder, receiver_url):
    """Its URL."""
    root = unpack("prometheus-alertmanager")
    (folder / "alertmanager.yml").write_text(f"""
        route: {{receiver: inbox, group_by: [alertname], group_wait: 0s, group_interval: 1s}}
        receivers: [{{name: inbox, webhook_configs: [{{url: "{receiver_url}"}}]}}]
    """)
    command = [
        *WITH_ITS_OWN_SHARE,
        root / "usr/share",
        root / "usr/bin/prometheus-alertmanager",
        "--config.file=alertmanager.yml",
        "--storage.path=data",
        "--web.listen-address=127.0.0.1:0",
        "--cluster.listen-address=",
    ]
    log = folder / "alertmanager.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stderr=output) as process:
        try:
            listening = wait_until(lambda: re.search(r"address=(127[\d.:]+)\s", log.read_text()))
            yield f"http://{listening[1]}"
        finally:
            process.kill()
            print(log.read_text())


def test_alertmanager_routes_a_crash_and_an_outage_and_its_end(tmp_path):
    config = tmp_path / "oopswatch.toml"
    with webhook_inbox() as inbox, alertmanager(tmp_path, inbox.url) as url:
        config.write_text(f"""
            state = "{tmp_path}/state"
            alerts.source_down_after_s = 0
            webhook = [{{ url = "{url}/api/v2/alerts" }}]
            source = [
                {{ source = "{GPF_LOG}", name = "vm1", from_start = true, labels.pool = "ci" }},
                {{ source = "unix:{tmp_path}/board.sock", name = "board" }},
            ]
        """)
        with running_daemon("--config", config) as daemon, socket.socket(socket.AF_UNIX) as board:
            wait_until(lambda: len(inbox.alerts) == 2)
            board.bind(f"{tmp_path}/board.sock")
            board.listen()
            wait_until(lambda: len(inbox.alerts) == 3)
    *firing, end = (each for sent in inbox.alerts for each in sent["alerts"])
    alerts = {each["labels"]["alertname"]: each for each in firing}
    crash, outage = alerts["KernelCrash"], alerts["KernelConsoleDown"]
    assert crash["status"] == outage["status"] == "firing"
    assert crash["annotations"]["summary"] == f"New bug: {GPF_TITLE}"
    assert "vport_apply" in crash["annotations"]["description"]
    assert crash["generatorURL"] == f"{daemon.url}/bugs/{crash['labels']['bug']}"
    assert {"console": "vm1", "pool": "ci", "kind": "gpf"}.items() <= crash["labels"].items()
    assert outage["labels"]["console"] == "board"
    assert (end["status"], end["fingerprint"]) == ("resolved", outage["fingerprint"])
