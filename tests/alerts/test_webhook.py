"""Which answers are retried and when, and how requests are signed."""

import pytest

from oopswatch.alerts.answers import MAX_RETRY_AFTER_S, Answer, judge
from oopswatch.alerts.settings import WebhookSettings
from oopswatch.alerts.substitution import fill_url
from oopswatch.alerts.targets.webhook import webhook_headers

KEY = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"


@pytest.mark.parametrize(
    ("verdict", "statuses"),
    [
        ("delivered", [200, 202, 204]),
        ("retry", [408, 429, 500, 503, 599]),
        ("refused", [301, 307, 400, 401, 404, 410, 499]),
    ],
)
def test_verdicts(verdict, statuses):
    assert {judge(Answer(status), 0).verdict for status in statuses} == {verdict}


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 60),
        ("Thu, 01 Jan 1970 00:00:10 GMT", 0),
        ("99999999", MAX_RETRY_AFTER_S),
        *((nonsense, 0) for nonsense in ("", "soon", "-5", "nan")),
    ],
)
def test_retry_after(header, seconds):
    assert judge(Answer(429, header), now=60).retry_after_s == seconds


def test_a_403_that_says_when_to_come_back_is_retried():
    assert judge(Answer(403, "60"), 0)[::2] == ("retry", 60, None)


@pytest.mark.parametrize("secret", [f"whsec_{KEY}", KEY, f"whsec_{KEY}\n"])
def test_the_signature_is_that_of_the_reference_library(secret):
    assert webhook_headers("m1", 1700000000.9, b"{}", secret) == {
        "webhook-id": "m1",
        "webhook-timestamp": "1700000000",
        "webhook-signature": "v1,e3myr/tnEmkfWVuCGwpiaZR1lXlXY0yOkf8En/HIPMQ=",
    }


def test_without_a_secret_there_is_an_id_but_no_signature():
    assert set(webhook_headers("m1", 0, b"{}", None)) == {"webhook-id", "webhook-timestamp"}


@pytest.mark.parametrize(
    ("url", "filled"),
    [
        ("http://a/{chat}/x?to={chat}&vm={vm}", "http://a/-100/x?to=-100&vm=..%2Fa%26b%FF"),
        ("http://a/{vm}", "http://a/..%2Fa%26b%FF"),
        ('http://me:{chat}@a/?q={"a":1}&t={{chat}}&m={message}&', None),
    ],
)
def test_a_url_takes_any_label_and_keeps_its_other_braces(url, filled):
    settings = WebhookSettings(url=url)
    values = {"chat": "-100", "vm": "../a&b\udcff"}
    assert fill_url(settings.url.get_secret_value(), values) == (filled or url)
