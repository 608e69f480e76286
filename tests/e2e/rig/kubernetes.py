"""A real Kubernetes API server on loopback, with RBAC and no kubelet."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache

from tests.e2e.rig.cache import cached, run
from tests.support.ports import free_port
from tests.support.waiting import wait_until

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")
START_S = 180


@cache
def _programs():
    def install(folder):
        run(
            "micromamba",
            "create",
            "--yes",
            "--prefix",
            folder / "env",
            "-c",
            "conda-forge",
            *PACKAGES,
        )

    return cached("kubernetes", PACKAGES, install) / "env" / "bin"


class Cluster:
    """Its `kubectl` acts as the administrator, and reads no configuration of this machine's."""

    def __init__(self, folder, port):
        self.url, self.ca_file = f"https://127.0.0.1:{port}", folder / "certs" / "apiserver.crt"
        self.admin_token, self._folder = secrets.token_hex(), folder

    def attempt(self, *arguments, token=None, **options):
        command = [
            *(_programs() / "kubectl", "--kubeconfig=/dev/null", f"--server={self.url}"),
            *(f"--certificate-authority={self.ca_file}", f"--token={token or self.admin_token}"),
            *(f"--cache-dir={self._folder}/cache", *arguments),
        ]
        return subprocess.run(
            command, capture_output=True, text=True, check=False, env={}, **options
        )

    def kubectl(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def create(self, manifest, *arguments):
        return self.kubectl("create", "--filename=-", *arguments, input=json.dumps(manifest))


@contextmanager
def api_server(folder):
    client, peer, port = free_port(), free_port(), free_port()
    client, peer, cluster = (
        f"http://127.0.0.1:{client}",
        f"http://127.0.0.1:{peer}",
        Cluster(folder, port),
    )
    (folder / "tokens").write_text(f"{cluster.admin_token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "sa.key", "2048")
    commands = (
        f"etcd --data-dir=etcd --listen-client-urls={client} --advertise-client-urls={client}"
        f" --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"
        f" --initial-cluster=default={peer} --unsafe-no-fsync",
        f"kube-apiserver --etcd-servers={client} --bind-address=127.0.0.1 --secure-port={port}"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs"
        " --token-auth-file=tokens --authorization-mode=RBAC --allow-privileged"
        " --service-cluster-ip-range=127.1.0.0/24 --service-account-issuer=https://127.0.0.1"
        " --service-account-key-file=sa.key --service-account-signing-key-file=sa.key",
    )
    with ExitStack() as stack:
        for program, *arguments in map(str.split, commands):
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            process = subprocess.Popen(
                [_programs() / program, *arguments], cwd=folder, stdout=log, stderr=log, env={}
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        wait_until(lambda: cluster.attempt("get", "--raw=/readyz").returncode == 0, START_S, 0.5)
        yield cluster
