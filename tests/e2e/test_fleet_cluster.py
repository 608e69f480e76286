"""Three edges and a hub on a three-node cluster, with one of each kind killed in mid-stream."""

import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import cycle

from tests.e2e.rig.fleet import Fleet, title_of
from tests.e2e.rig.nats import nats_cluster
from tests.support.inbox import webhook_inbox
from tests.support.waiting import wait_until

PATIENCE_S = 120  # Elections and redeliveries come one after another.
CRASH_EVERY_S = 0.1


class Workload:
    """Crashes on every edge. A change of `functions` brings new bugs."""

    def __init__(self, edges):
        self.functions = ["early_a", "early_b"]
        self.written = Counter()
        self._edges, self._stop = edges, threading.Event()

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self._write)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join()

    def _write(self):
        for number, edge in enumerate(cycle(self._edges)):
            function = self.functions[number // len(self._edges) % len(self.functions)]
            edge.crash(function)
            self.written[title_of(function)] += 1
            if self._stop.wait(CRASH_EVERY_S):
                return


def test_counts_are_exact_and_each_bug_has_one_alert_whatever_is_killed(tmp_path):
    with nats_cluster(tmp_path) as servers, webhook_inbox() as inbox, Fleet(tmp_path) as fleet:
        webhook = f'[[webhook]]\nurl = "{inbox.url}"\nevents = "bug.new"'
        hub = fleet.hub(",".join(each.url for each in servers), f"replicas = 3\n{webhook}")
        wait_until(hub.is_connected, PATIENCE_S)
        # Each is told of one server, so the leader's edge must find the others for itself.
        edges = [fleet.edge(f"edge-{n}", server.url) for n, server in enumerate(servers)]
        workload = Workload(edges)

        def wait_for_every_edge(function):
            def consoles():
                bugs = hub.api("bugs")["items"]
                return sum(bug["consoles"] for bug in bugs if bug["title"] == title_of(function))

            wait_until(lambda: consoles() == len(edges), PATIENCE_S)

        with workload.running():
            wait_for_every_edge("early_b")
            stream = servers[0].stream()
            assert stream["config"]["num_replicas"] == 3
            (leader,) = (each for each in servers if each.name == stream["cluster"]["leader"])
            workload.functions = ["early_a", "without_leader"]
            leader.kill()
            wait_for_every_edge("without_leader")
            leader.start()

            workload.functions = ["early_b", "without_edge"]
            edges[1].kill()
            wait_until(lambda: workload.written[title_of("without_edge")] >= 2 * len(edges))
            edges[1].start()
            wait_for_every_edge("without_edge")

            workload.functions = ["early_a", "around_hub"]
            wait_until(lambda: title_of("around_hub") in hub.counts())
            hub.kill()
            workload.functions = ["around_hub", "without_hub"]
            wait_until(lambda: workload.written[title_of("without_hub")] >= 2 * len(edges))
            hub.start()
            wait_for_every_edge("without_hub")

        def is_drained():
            on_edges = sum((Counter(edge.counts()) for edge in edges), Counter())
            queued = sum(edge.daemon.metric("oopswatch_outbox_pending") for edge in (*edges, hub))
            unread = hub.daemon.metric("oopswatch_fleet_pending_messages")
            return on_edges == workload.written and not queued and not unread

        wait_until(lambda: hub.counts() == workload.written and is_drained(), PATIENCE_S)
        assert hub.counts() == workload.written
        alert_ids = defaultdict(set)
        for alert in inbox.alerts:
            alert_ids[alert["bug"]["title"]].add(alert["id"])
        assert {title: len(ids) for title, ids in alert_ids.items()} == dict.fromkeys(
            workload.written, 1
        )

        newcomer = fleet.hub(leader.url, name="new-hub")
        wait_until(lambda: newcomer.counts() == workload.written, PATIENCE_S)
