"""The shipped manifests and the hub's own configuration, against a real API server.

No kubelet runs, so no pod is started: the edge and the hub are processes with the pods' settings.
"""

import os
import tomllib
from contextlib import aclosing

import pytest

from oopswatch.alerts.settings import KubernetesSettings
from oopswatch.alerts.targets import open_target
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.alerting import outbox
from tests.e2e.rig.fleet import Fleet, title_of
from tests.e2e.rig.kubernetes import api_server
from tests.e2e.rig.nats import nats_server
from tests.support.alerts import alerting
from tests.support.logs import ROOT
from tests.support.waiting import wait_until

MANIFESTS = ROOT / "config" / "kubernetes"
DISK_FAILURE = "[  500.000000] md/raid1:md0: Disk failure on sdb1, disabling device.\n"
FAULT = {"per_machine": True, "kind": "disk-error", "device": "sdb1"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        applied = cluster.attempt("apply", "--kustomize", MANIFESTS, "--validate=strict")
        assert (applied.returncode, applied.stderr) == (0, "")
        yield cluster


@pytest.fixture(scope="module")
def access(cluster, tmp_path_factory):
    """What a pod of the hub is given."""
    token_file = tmp_path_factory.mktemp("account") / "token"
    token_file.write_text(cluster.kubectl("create", "token", "oopswatch-hub", "-n", "oopswatch"))
    return {"server": cluster.url, "token_file": str(token_file), "ca_file": str(cluster.ca_file)}


@pytest.fixture
def node(cluster, request):
    name = f"node-{abs(hash(request.node.name))}"
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    cluster.create(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    )
    return name


def conditions(cluster, node):
    return {each["type"]: each for each in cluster.get("node", node)["status"]["conditions"]}


def events(cluster, node):
    return cluster.get("events", f"--field-selector=involvedObject.name={node}")["items"]


@pytest.mark.parametrize("workload", ["daemonset/oopswatch-edge", "statefulset/oopswatch-hub"])
def test_the_pods_would_be_admitted_and_find_their_configuration(cluster, workload):
    cluster.attempt("create", "serviceaccount", "default", "-n", "oopswatch")  # A controller's job.
    spec = cluster.get(workload, "-n", "oopswatch")["spec"]
    pod = spec["template"]["spec"]
    for claim in spec.get("volumeClaimTemplates", ()):
        pod["volumes"].append({"name": claim["metadata"]["name"], "emptyDir": {}})
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": pod}
    cluster.create(manifest, "-n", "oopswatch", "--dry-run=server")
    files = cluster.get("configmap", pod["volumes"][0]["configMap"]["name"], "-n", "oopswatch")
    assert tomllib.loads(files["data"][pod["containers"][0]["args"][2].rpartition("/")[2]])


@pytest.mark.parametrize(
    "denied",
    ["patch nodes", "list nodes", "get secrets", "list events", "create events -n kube-system"],
)
def test_the_hub_may_do_nothing_else(cluster, denied):
    account = "--as=system:serviceaccount:oopswatch:oopswatch-hub"
    assert cluster.attempt("auth", "can-i", *denied.split(), account).stdout.startswith("no")


def test_an_edges_crashes_reach_its_node_and_a_fault_is_a_condition(
    cluster, access, node, tmp_path
):
    with nats_server(tmp_path) as server, Fleet(tmp_path) as fleet:
        settings = (MANIFESTS / "hub.toml").read_text().replace("nats://127.0.0.1:4222", server.url)
        settings += "".join(f'{key} = "{value}"\n' for key, value in access.items())
        hub, edge = fleet.node("hub", settings).start(), fleet.node("edge", "")
        settings = (MANIFESTS / "edge.toml").read_text()
        settings = settings.replace('"host:"', f'"{edge.console}"\nfrom_start = true')
        edge.configure(settings.replace("nats://oopswatch-hub:4222", server.url))
        edge.start(env=os.environ | {"NODE_NAME": node}).crash("f", "f")
        wait_until(lambda: len(events(cluster, node)) == 2, poll_s=0.5)
        assert conditions(cluster, node).keys() == {"Ready"}
        with edge.console.open("a") as console:
            console.write(DISK_FAILURE)
        wait_until(lambda: len(events(cluster, node)) == 3, poll_s=0.5)
        assert hub.problems() == []
    fault = conditions(cluster, node)["MachineFault"]
    assert (fault["status"], "sdb1" in fault["message"]) == ("True", True)
    assert conditions(cluster, node)["Ready"]["status"] == "True"
    assert sum(title_of("f") in each["message"] for each in events(cluster, node)) == 2
    assert title_of("f") in cluster.kubectl("events", f"--for=node/{node}")


async def test_the_condition_lasts_as_long_as_the_fault(cluster, access, node, tmp_path):
    async with alerting(tmp_path, KubernetesSettings(**access)) as daemon:
        await daemon.see(**FAULT, machine=node, time=to_rfc3339(daemon.clock.now() - 86_400))
        await daemon.reach("delivered")
        assert "MachineFault" not in conditions(cluster, node)
        await daemon.see(**FAULT, machine=node)
        await daemon.reach("delivered", 2)
        began = conditions(cluster, node)["MachineFault"]
        daemon.clock.skip(3_000)
        await daemon.see(**FAULT, machine=node)
        await daemon.reach("delivered", 3)
        going_on = conditions(cluster, node)["MachineFault"]
        daemon.clock.skip(3_601)
        await daemon.reach("delivered", 4)
    assert (going_on["status"], going_on["reason"]) == ("True", "DiskError")
    assert going_on["lastTransitionTime"] == began["lastTransitionTime"]
    assert conditions(cluster, node)["MachineFault"]["status"] == "False"


async def test_an_alert_waits_for_its_token_and_a_repeat_adds_no_event(
    cluster, access, node, tmp_path
):
    (token_file := tmp_path / "token").write_text("expired")
    target = KubernetesSettings(**access | {"token_file": token_file})
    async with alerting(tmp_path / "state", target) as daemon:
        await daemon.see(machine=node)
        (waiting,) = await daemon.reach("pending", attempts=1)
        pending = await outbox.next_for(daemon.store, "kubernetes")
        token_file.write_text(
            cluster.kubectl("create", "token", "oopswatch-hub", "-n", "oopswatch")
        )
        await daemon.reach("delivered")
        await daemon.see(machine="no-such-node")
        await daemon.see(machine="../secrets")
        refused = await daemon.reach("refused", 2)
    async with aclosing(open_target(target, daemon.clock)) as again:
        assert (await again.send(pending, daemon.clock.now())).reason.endswith("already")
    assert (waiting.outcome, len(events(cluster, node))) == ("HTTP 401 Unauthorized", 1)
    assert [each.outcome for each in refused] == [
        "the cluster has no node no-such-node",
        "its machine is not named like a node: set `node`",
    ]
