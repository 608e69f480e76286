"""The date that a log's wrapper gives a line."""

from datetime import UTC, datetime, timedelta

from oopswatch.kernel.linux.regex import lazy_regex

_ISO = lazy_regex(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:?\d\d)?"
)
_CTIME = lazy_regex(r"([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{4})")
_SYSLOG = lazy_regex(r"([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d:\d\d(?:\.\d{1,6})?)")
_EPOCH = lazy_regex(r"(\d{10})\.(\d{6}) ")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UNKNOWN_ZONE = "-00:00"


def date_in(wrapper: str, not_after: datetime | None = None) -> str | None:
    """In RFC 3339, with `-00:00` where the log names no zone.

    Syslog names no year: it is taken to be the latest that `not_after` allows, if that is given.
    """
    if found := _ISO.search(wrapper):
        year, month, day, time, fraction, zone = found.groups()
        return _rfc3339(f"{year}-{month}-{day}T{time}.{(fraction or '0')[:6]}", zone)
    if (found := _CTIME.search(wrapper)) and found[1] in _MONTHS:
        month, day = _MONTHS.index(found[1]) + 1, int(found[2])
        return _rfc3339(f"{found[4]}-{month:02}-{day:02}T{found[3]}", None)
    if not_after and (found := _SYSLOG.search(wrapper)) and found[1] in _MONTHS:
        return _latest(f"{_MONTHS.index(found[1]) + 1:02}-{int(found[2]):02}T{found[3]}", not_after)
    found = _EPOCH.match(wrapper)
    return from_epoch_us(found[1] + found[2]) if found else None


def from_epoch_us(digits: str) -> str | None:
    """Microseconds since 1970, as the journal writes them, in RFC 3339."""
    try:
        seconds, microseconds = divmod(int(digits), 1_000_000)
        return datetime.fromtimestamp(seconds, UTC).replace(microsecond=microseconds).isoformat()
    except (ValueError, OverflowError, OSError):
        return None


def _latest(day_and_time: str, not_after: datetime) -> str | None:
    # The log's zone is unknown, and may be a day ahead. 29 February may be eight years back.
    limit = not_after + timedelta(days=1)
    dates = (_rfc3339(f"{limit.year - back}-{day_and_time}", None) for back in range(9))
    return next((date for date in dates if date and date <= limit.isoformat()), None)


def _rfc3339(local: str, zone: str | None) -> str | None:
    try:
        date = datetime.fromisoformat(local + (zone or "")).isoformat()
    except ValueError:
        return None
    return date if zone else date + _UNKNOWN_ZONE


def seconds_between(earlier: str, later: str) -> float:
    """From one wrapper's date to another's; 0 if either has none."""
    leap_year = datetime(2000, 12, 31, 23, 59, tzinfo=UTC)
    then, now = date_in(earlier, leap_year), date_in(later, leap_year)
    if not (then and now):
        return 0.0
    return (datetime.fromisoformat(now) - datetime.fromisoformat(then)).total_seconds()
