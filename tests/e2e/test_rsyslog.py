"""`syslog:`, fed by a real rsyslogd that relays two hosts."""

import socket
import subprocess
from contextlib import contextmanager

import pytest
import trustme

from tests.e2e.rig import debian
from tests.support.daemon import running_daemon
from tests.support.intake import warning
from tests.support.manual import example
from tests.support.ports import free_port
from tests.support.waiting import wait_until

FORWARD = 'kern.* action(type="omfwd" target="127.0.0.1" port="5514" {})'
RULES = {
    "recipe": example("servers.md", "A central rsyslog", "text").replace("192.0.2.10", "127.0.0.1"),
    "udp": FORWARD.format(""),
    "tcp": FORWARD.format('protocol="tcp"'),
    "tls": FORWARD.format(
        'protocol="tcp" StreamDriver="ossl" StreamDriverMode="1" '
        'StreamDriverAuthMode="x509/certvalid"'
    ),
}


@contextmanager
def rsyslogd(folder, rule):
    """Gives a connection to it. It reads nothing of this machine's own."""
    root = debian.unpack("rsyslog", "libestr0", "libfastjson4", "liblognorm5", "rsyslog-openssl")
    libraries, port_file = root / "usr/lib/x86_64-linux-gnu", folder / "port"
    (folder / "rsyslog.conf").write_text(f"""
        global(defaultNetstreamDriverCAFile="{folder}/ca.pem"
               defaultNetstreamDriverCertFile="{folder}/cert.pem"
               defaultNetstreamDriverKeyFile="{folder}/cert.pem")
        module(load="imtcp")
        input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{port_file}")
        {rule}
    """)
    command = [root / "usr/sbin/rsyslogd", "-n", "-iNONE", "-f", folder / "rsyslog.conf"]
    environment = {"LD_LIBRARY_PATH": libraries, "RSYSLOG_MODDIR": f"{libraries}/rsyslog/"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            port = wait_until(lambda: port_file.exists() and port_file.read_text())
            with socket.create_connection(("127.0.0.1", int(port))) as connection:
                yield connection
        finally:
            process.kill()


@pytest.mark.parametrize("way", RULES)
def test_each_relayed_host_s_crash_is_found_whole(way, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pem.write_to_path(cert := tmp_path / "cert.pem")
    source = f"syslog:127.0.0.1:{port}" + (f"?cert={cert}&ca={ca}" if way == "tls" else "")
    with (
        running_daemon(source) as daemon,
        rsyslogd(tmp_path, RULES[way].replace("5514", str(port))) as relay,
    ):
        wait_until(lambda: daemon.log("source up"))
        for lines in zip(warning("one").splitlines(), warning("two").splitlines(), strict=True):
            for host, line in zip((b"db1", b"db2"), lines, strict=True):
                relay.sendall(b"<4>Mar  1 10:00:00 %b kernel: [   80.000000] %b\n" % (host, line))
        wait_until(lambda: len(daemon.log("new bug")) == 2)
        found = {(each["console"], each["title"]) for each in daemon.log("new bug")}
        assert found == {("syslog:db1", "WARNING in one"), ("syslog:db2", "WARNING in two")}
        assert daemon.metric("oopswatch_lost_records_total", reason="unreadable_record") == 0
