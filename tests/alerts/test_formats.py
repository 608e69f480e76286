"""Every format, posted to a server that enforces its service's limits."""

import json
import re
from contextlib import aclosing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from oopswatch import Frame, parse
from oopswatch.alerts.formats import format_for
from oopswatch.alerts.message import Request
from oopswatch.alerts.settings import WebhookSettings
from oopswatch.alerts.targets import attempt, open_target
from oopswatch.alerts.text import clip, json_size
from oopswatch.runtime.clock import Clock
from oopswatch.store import Bug
from oopswatch.store.alerting.outbox import Alert, Pending
from tests.support.logs import GPF_LOG, GPF_TITLE
from tests.support.services import SERVICES, imitating, strings_in

URL = "https://oops.example.org/bugs/3f9c01d27a"
BAIT = '<TASK> <!channel> <users/all> @everyone ``` [x](https://evil.example) "\x1b[2J\u202e\udcff'
(GPF,) = parse(GPF_LOG.read_bytes(), "vm1")

each_service = pytest.mark.parametrize("service", SERVICES)


def bug_of(crash):
    times = {"first_seen": "2026-03-01T10:00:00Z", "last_seen": "2026-03-01T10:00:00Z"}
    same = {
        name: getattr(crash, name) for name in ("title", "kind", "severity", "keys", "panicked")
    }
    counts = {"count": 7, "consoles": 3, "kernels": ()}
    return Bug(id="3f9c01d27a", state="open", url=URL, **same, **times, **counts).to_dict()


def alert_of(crash, event="bug.new", bug=(), **more):
    bug = bug_of(crash) | dict(bug)
    return Alert("hook", event, {"bug": bug, "crash": crash.to_dict(), **more})


def filled_with(text):
    """A crash with this text wherever a console, or a file's name, can put some."""
    fields = ("title", "source", "host", "kernel", "build", "explanation", "function")
    fields += ("file", "subsystem", "test", "device")
    frames = (Frame(text, module=text, file=text),) * 40
    lists = {"frames": frames, "problems": (text,) * 9, "labels": {text: text, "1 x": "y"}}
    return replace(
        GPF,
        **dict.fromkeys(fields, text),
        **lists,
        panicked=True,
        hardware_fault=True,
        per_machine=True,
    )


def digest_of(crashes):
    entries = [{"event": "bug.new", "alerts": 1, "bug": bug_of(each)} for each in crashes]
    content = {"bug": None, "crash": None, "digest": {"url": URL, "entries": entries}}
    return Alert("hook", "digest", content)


def outage_of(name):
    source = {"name": name, "labels": {}, "reason": name, "since": "2026-03-01", "url": None}
    return Alert("hook", "source.down", {"bug": None, "crash": None, "source": source})


async def posted(service, *alerts):
    """The bodies, once the service has taken them all."""
    async with (
        imitating(service) as (settings, taken),
        aclosing(open_target(WebhookSettings(**settings), Clock())) as webhook,
    ):
        for alert in alerts:
            outcome = await attempt(webhook, Pending("msg_1", alert), 1_800_000_000)
            assert outcome.verdict == "delivered", (outcome, taken[-1])
    return taken


def text_of(body):
    return "\n".join(strings_in(body))


@each_service
async def test_a_message_says_what_crashed_where_and_how_surely(service):
    crash = replace(GPF, problems=("The report stops before its end.",))
    text = text_of(await posted(service, alert_of(crash)))
    wanted = ("New bug", GPF_TITLE, "vm1", "6.1.195", "vport_apply+0x2 [lab]", URL, *crash.problems)
    assert [each for each in wanted if each not in text] == []
    assert crash.explanation[:20] in text


@each_service
async def test_other_events_say_their_own_news(service):
    spread, reminder, pruned, outage = await posted(
        service,
        alert_of(GPF, "bug.spreading", spread={"consoles": 3, "window_s": 3_600}),
        alert_of(GPF, "bug.reminder", repeats=6),
        Alert("hook", "bug.reminder", {"bug": bug_of(GPF), "crash": None, "repeats": 6}),
        outage_of("rock5b"),
    )
    assert "on 3 within 60 min" in text_of(spread)
    assert "6 since the last alert" in text_of(reminder)
    assert GPF_TITLE in text_of(pruned)
    assert re.search(r"Source down\W+rock5b", text_of(outage))


@each_service
@pytest.mark.parametrize("char", ["x", "&", "<", "_", "\\", "@", "\N{COLLISION SYMBOL}"])
async def test_the_longest_text_fits(service, char):
    crash = filled_with(char * 1_000)
    notes = {"note": char * 5_000, "link": f"{URL}?{'x' * 450}"}
    alerts = (
        alert_of(crash, bug=notes, machine=crash.source),
        digest_of([crash] * 200),
        outage_of(crash.source),
    )
    assert len(await posted(service, *alerts)) == 3


@each_service
async def test_console_text_stays_text(service):
    crash = filled_with(BAIT)
    for body in await posted(service, alert_of(crash), digest_of([crash] * 2), outage_of(BAIT)):
        text = text_of(body[0]["annotations"] if service == "alertmanager" else body)
        assert "TASK" in text
        if service == "discord":  # Inside its code blocks, only a backtick means anything.
            text = re.sub(r"```\n[^`]*\n```|\\.", "", text)
        tags = () if service == "pagerduty" else ("<TASK>", "<!channel>", "<users/all>")
        live = ("@everyone", "``` [x]", "://evil", "\x1b", "\u202e", *tags)
        assert [each for each in live if each in text] == []


@each_service
async def test_a_digest_lists_the_worst_first_and_counts_what_does_not_fit(service):
    crashes = [replace(GPF, title=f"WARNING in driver_{n}_probe") for n in range(490)]
    crashes[-1] = replace(crashes[-1], panicked=True)
    text = text_of(await posted(service, digest_of(crashes)))
    shown, left_out = re.findall(r"driver_(\d+)_", text), re.findall(r"and (\d+) more", text)
    assert shown[0] == "489"
    assert len(shown) + sum(map(int, left_out)) == 490
    assert bool(left_out) == (service not in ("pagerduty", "alertmanager"))


async def test_pagerduty_joins_reminders_to_the_incident_but_not_a_panic_or_a_return():
    events = ("bug.new", "bug.reminder", "bug.escalated", "bug.returned")
    bodies = await posted("pagerduty", *(alert_of(GPF, event) for event in events))
    new, reminder, escalated, returned = (body["dedup_key"] for body in bodies)
    assert new == reminder
    assert len({new, escalated, returned}) == 3


async def test_pagerduty_has_an_incident_for_each_machine_with_a_fault():
    fault = replace(GPF, per_machine=True)
    one, other = await posted("pagerduty", *(alert_of(fault, machine=name) for name in "ab"))
    assert one["dedup_key"] != other["dedup_key"]


async def test_discord_takes_a_page_whose_host_has_no_dot():
    (body,) = await posted("discord", alert_of(GPF, bug={"url": "http://labserver:9797/bugs/1"}))
    assert "(http://labserver:9797/bugs/1)" in body["embeds"][0]["description"]


@each_service
async def test_a_message_has_the_place_the_test_the_device_and_what_people_know(service):
    facts = {"file": "fs/a.c", "subsystem": "EXT4", "test": "generic/475", "device": "nvme0n1"}
    known = {"note": "Kim is on it", "link": "https://bugs.example.org/7"}
    text = text_of(
        await posted(service, alert_of(replace(GPF, **facts, hardware_fault=True), bug=known))
    )
    assert [
        each for each in (*facts.values(), *known.values(), "hardware") if each not in text
    ] == []
    assert re.findall(r"(\w+)\+0x\w+ \[lab\]", text)[:2] == [
        "vport_get_caps",
        GPF.frames[0].function,
    ]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://hooks.slack.com/services/T0/B0/x", "slack"),
        ("https://discord.com/api/webhooks/1/x?thread_id=2", "discord"),
        ("https://discord.com/api/webhooks/1/x/slack", "slack"),
        ("https://prod-1.westus.logic.azure.com:443/workflows/x?sig=y", "teams"),
        ("https://a.b.environment.api.powerplatform.com/powerautomate/x", "teams"),
        ("https://chat.googleapis.com/v1/spaces/s/messages?key=k", "google-chat"),
        ("https://events.eu.pagerduty.com/v2/enqueue", "pagerduty"),
        ("http://me:word@monitor:9093/am/api/v2/alerts/", "alertmanager"),
        ("https://hooks.slack.com.example.org/services/x", "json"),
    ],
)
def test_the_url_picks_the_format(url, name):
    assert format_for(url).name == name


@given(st.text(alphabet="a&é"), st.integers(3, 30))
def test_clipping_fits_and_splits_no_escape(text, limit):
    clipped = clip(text, limit, lambda text: text.replace("&", "&amp;"))
    assert json_size(clipped) <= limit
    assert text.startswith(clipped.rstrip("…").replace("&amp;", "&"))
    assert clipped.count("&") == clipped.count("&amp;")


def with_template(folder, text, **settings):
    (folder / "body.j2").write_text(text)
    return WebhookSettings(url="http://127.0.0.1/", template=str(folder / "body.j2"), **settings)


def test_console_text_cannot_break_out_of_a_json_template(tmp_path):
    template = """{"a": "[{{ crash.title }}]", "b": {{ crash.title | tojson }},
        "c": {{ crash.panicked }}, "d": "{{ source.name }}", "e": "{{ text }}"}"""
    request = Request("m", alert_of(filled_with(BAIT)), 0)
    body = json.loads(with_template(tmp_path, template).template.render(request, is_json=True))
    assert (body["a"], body["b"], body["c"], body["d"]) == (f"[{BAIT}]", BAIT, True, "")
    assert "@everyone" not in body["e"]


def test_a_template_can_give_plain_text(tmp_path):
    webhook = with_template(
        tmp_path, '"{{ heading }}"\n{{ url }}', headers={"content-type": "text/plain"}
    )
    body = webhook.template.render(Request("m", alert_of(GPF), 0), is_json=False)
    assert webhook.content_type == "text/plain"
    assert body.decode() == f'"New bug: {GPF_TITLE}"\n{URL}'


@pytest.mark.parametrize(
    ("template", "complaint"),
    [("\n{{ bug", "line 2"), ("{{ titel }}", "`titel` is not"), ("{{ id | nope }}", "nope")],
)
def test_a_faulty_template_is_found_at_start(tmp_path, template, complaint):
    with pytest.raises(ValidationError, match=complaint):
        with_template(tmp_path, template)


@pytest.mark.parametrize("template", ["{{ heading }}", "{{ 1 // 0 }}"])
async def test_an_alert_that_a_template_fails_on_is_refused_and_so_kept(tmp_path, template):
    async with aclosing(open_target(with_template(tmp_path, template), Clock())) as webhook:
        outcome = await attempt(webhook, Pending("m", alert_of(GPF)), 0)
    assert (outcome.verdict, outcome.reason[:12]) == ("refused", "the template")
