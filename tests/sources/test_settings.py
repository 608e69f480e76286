import pytest
from pydantic import ValidationError

from oopswatch.sources.settings import SourceSettings


@pytest.mark.parametrize(
    ("given", "seconds"), [(90, 90), (0.5, 0.5), ("90s", 90), ("1h30m", 5400), ("1.5 d", 129600)]
)
def test_a_time_is_seconds_or_has_units(given, seconds):
    assert SourceSettings(source="-", expect_output_every=given).expect_output_every == seconds


@pytest.mark.parametrize(
    ("source", "key", "value", "complaint"),
    [
        *(("-", "expect_output_every", bad, "above 0") for bad in (0, "", "0s", "5ms", "x", True)),
        ("-", "machine", "", "a name"),
        ("-", "machine", {"db1": 1}, "a name"),
        ("/logs/{vm}.log", "machine", "{guest}", "{guest} to be in the source's path"),
        ("-", "share", "/run/a.sock", "source to share"),
        ("unix:/run/a.sock", "share", "/run/a.sock", "does not match"),
        ("unix:/run/*.sock", "share", "/srv/a.sock", "a socket for each match"),
        ("unix:/run/{vm}.sock", "share", "/run/{vm}.shared.sock", "does not match"),
    ],
)
def test_mistakes_are_explained(source, key, value, complaint):
    with pytest.raises(ValidationError) as caught:
        SourceSettings(source=source, **{key: value})
    (error,) = caught.value.errors()
    assert error["loc"] == (key,)
    assert complaint in error["msg"]
