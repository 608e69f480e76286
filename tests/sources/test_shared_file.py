"""One file that holds several hosts, as a central syslog's does."""

from oopswatch.consoles import tails
from tests.support.intake import BANNER, CHATTER, warning


def of_host(host, text):
    return b"".join(b"Mar  1 10:00:00 %b kernel: %b\n" % (host, each) for each in text.splitlines())


async def test_each_host_is_listed_with_its_kernel_also_after_a_restart(rig, tmp_path):
    def listed():
        return {each.name: each.kernel for each in rig.intake.consoles()}

    log = tmp_path / "kern.log"
    booted = of_host(b"db1", BANNER.replace(b"6.1.0", b"6.12.0") + CHATTER)
    log.write_bytes(booted + of_host(b"db2", warning("probe")))
    wanted = {"all": None, "all/db1": "6.12.0", "all/db2": "6.1.0"}
    for _ in range(2):
        await rig.start(log, name="all", from_start=True)
        await rig.until(lambda: listed() == wanted)
        host = rig.intake.consoles()[-1]
        await rig.stop()
    assert "db2 kernel" in tails.last_lines(rig.folder, host.source, 1)[0]
