"""A real kernel's netconsole, sending to this machine's loopback."""

import pytest

from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.machine import HOST_ADDRESS, NETWORK_MODULES, NIC
from tests.e2e.rig.qemu import listening, running_guest
from tests.support.daemon import running_daemon, spooled
from tests.support.inbox import webhook_inbox
from tests.support.ports import free_port
from tests.support.waiting import wait_until

# Each control character is sent as four bytes, so the line takes two extended datagrams.
# The replayed boot log can fill the NIC's ring. The kernel then queues what follows, and a panic
# loses that queue. So `nc` holds the guest until the test has seen the last line and hangs up.
SCRIPT = """
for module in {modules}; do insmod /$module.ko; done
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
insmod /netconsole.ko netconsole={plus}6665@10.0.2.15/eth0,{port}@{host}/52:55:0a:00:02:02
echo "<3>long:$(head -c 400 /dev/zero | tr '\\0' '\\1'):end" > /dev/kmsg
nc {host} {hold_port} < /dev/null
echo 1 > /proc/sys/kernel/panic_on_oops
insmod /oopslab.ko
"""


@pytest.fixture
def hold_server():
    with listening(("127.0.0.1", 0)) as server:
        yield server


@pytest.mark.parametrize("plus", ["", "+"], ids=["basic", "extended"])
def test_a_fatal_oops_is_announced(kernel, oopslab, tmp_path, hold_server, plus):
    port, state, modules = free_port(), tmp_path / "state", (*NETWORK_MODULES, "configfs")
    addresses = {"host": HOST_ADDRESS, "port": port, "hold_port": hold_server.getsockname()[1]}
    script = SCRIPT.format(modules=" ".join(modules), plus=plus, **addresses)
    files = [oopslab, *map(kernel.stock_module, (*modules, "netconsole"))]
    initramfs = build_initramfs(tmp_path / "initramfs", script, files)
    arguments = (f"netconsole:127.0.0.1:{port}", "--state", state)
    with webhook_inbox() as inbox, running_daemon(*arguments, "--webhook", inbox.url) as daemon:
        wait_until(lambda: daemon.log("source up"))
        # With panic=0, QEMU stays up to send what is still in the ring.
        with running_guest(kernel, initramfs, serial="null", append="panic=0", nic=NIC):
            with hold_server.accept()[0]:
                wait_until(lambda: b":end\n" in spooled(state))
            crash = wait_until(lambda: inbox.alerts)[0]["crash"]
        assert daemon.metric("oopswatch_crashes_total") == 1
        assert daemon.metric("oopswatch_lost_records_total", reason="netconsole_fragment") == 0
        assert daemon.stop() == 0
    assert (crash["function"], crash["host"]) == ("oopslab_read_port", "127.0.0.1")
    assert crash["complete"]
    assert "oopslab: chatter" not in crash["report"]
    assert b"long:" + (rb"\x01" if plus else b"\x01") * 400 + b":end\n" in spooled(state)
