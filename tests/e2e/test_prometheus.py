"""The shipped rules and dashboard, against promtool and a Prometheus that scrapes the daemon."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.e2e.rig import debian
from tests.e2e.rig.cache import run
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.logs import GPF_LOG, ROOT
from tests.support.ports import free_port
from tests.support.waiting import DEADLINE_S, wait_until

SHIPPED = ROOT / "config" / "prometheus"
RULES = SHIPPED / "rules.yml"
RULE_TESTS = Path(__file__).with_name("rules_test.yml")
DASHBOARD = json.loads((ROOT / "config" / "grafana" / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
GRAFANA_VARIABLES = {"$instance": ".*", "$__rate_interval": "1m", "$__range": "6h"}
METRIC = re.compile(r"\boopswatch_(?!fleet_)\w+")
FLEET_METRIC = re.compile(r"\boopswatch_fleet_\w+")
"""Only an edge or a hub serves these."""


class Prometheus:
    def __init__(self, address):
        self._address = address

    def get(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"
        with build_opener(ProxyHandler({})).open(url, timeout=DEADLINE_S) as response:
            return json.load(response)["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def has_a_rate(self):
        with suppress(URLError):
            return self.query("rate(oopswatch_read_bytes_total[1m])")


@pytest.fixture(scope="module")
def programs():
    return debian.unpack("prometheus") / "usr" / "bin"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """It has delivered one alert, and one of its sources is down."""
    folder = tmp_path_factory.mktemp("daemon")
    sources = ("--from-start", GPF_LOG, f"serial:{folder}/unplugged")
    with (
        webhook_inbox() as inbox,
        running_daemon(*sources, "--state", folder / "state", "--webhook", inbox.url) as daemon,
    ):
        wait_until(lambda: inbox.alerts)
        yield daemon


@pytest.fixture(scope="module")
def prometheus(programs, daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    config = (SHIPPED / "prometheus.yml").read_text()
    assert config.count("127.0.0.1:9797") == 1
    config = config.replace("127.0.0.1:9797", daemon.url.removeprefix("http://"))
    config = config.replace("rules.yml", str(RULES))
    hurry = "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
    (folder / "prometheus.yml").write_text(hurry + config)
    address = f"127.0.0.1:{free_port()}"
    command = [
        programs / "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(command) as process:
        try:
            server = Prometheus(address)
            wait_until(server.has_a_rate)
            yield server
        finally:
            process.kill()


def test_promtool_accepts_the_configuration_and_its_rules(programs):
    run(programs / "promtool", "check", "config", "--lint-fatal", SHIPPED / "prometheus.yml")


def test_each_rule_fires_when_it_should_and_only_then(programs):
    run(programs / "promtool", "test", "rules", RULE_TESTS)
    tested = set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text()))
    assert tested == set(re.findall(r"- alert: (\w+)", RULES.read_text()))


def test_promtool_has_no_remark_on_the_metrics(programs, daemon):
    assert run(programs / "promtool", "check", "metrics", input=daemon.get("/metrics")) == ""


def test_every_metric_is_documented(daemon):
    served = set(re.findall(r"^# TYPE (oopswatch_(?!process_)\w+)", daemon.get("/metrics"), re.M))
    documented = set(METRIC.findall((ROOT / "docs" / "monitoring.md").read_text()))
    assert served == documented - {"oopswatch_process_"}


def test_rules_and_dashboard_name_only_metrics_that_are_scraped(prometheus):
    used = set(METRIC.findall(RULES.read_text() + json.dumps(DASHBOARD)))
    assert used <= set(prometheus.get("label/__name__/values"))


def test_the_rules_for_a_fleet_name_only_documented_metrics():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert set(FLEET_METRIC.findall(RULES.read_text())) <= set(FLEET_METRIC.findall(manual))


def test_the_rules_see_the_source_that_is_down_and_nothing_else(prometheus):
    def active():
        [group] = prometheus.get("rules")["groups"]
        assert [rule["lastError"] for rule in group["rules"] if rule["health"] == "err"] == []
        return {rule["name"] for rule in group["rules"] if rule["alerts"]}

    wait_until(lambda: active() == {"OopswatchSourceDown"})


def test_prometheus_answers_every_query_of_the_dashboard(prometheus):
    for query in QUERIES:
        for variable, value in GRAFANA_VARIABLES.items():
            query = query.replace(variable, value)
        assert prometheus.query(query) or "> 0" in query, query
    [open_bugs] = prometheus.query(QUERIES[0].replace("$instance", ".*"))
    assert open_bugs["value"][1] == "1"
