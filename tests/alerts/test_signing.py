"""Standard Webhooks headers."""

import pytest

from oopswatch.alerts.signing import webhook_headers

KEY = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"


@pytest.mark.parametrize("secret", [f"whsec_{KEY}", KEY, f"whsec_{KEY}\n"])
def test_the_signature_is_that_of_the_reference_library(secret):
    assert webhook_headers("m1", 1700000000.9, b"{}", secret) == {
        "webhook-id": "m1",
        "webhook-timestamp": "1700000000",
        "webhook-signature": "v1,e3myr/tnEmkfWVuCGwpiaZR1lXlXY0yOkf8En/HIPMQ=",
    }


def test_without_a_secret_there_is_an_id_but_no_signature():
    assert set(webhook_headers("m1", 0, b"{}", None)) == {"webhook-id", "webhook-timestamp"}
