"""Console text as the kernel's log records, for /dev/kmsg, netconsole and pstore."""


def records(text, first=0, uptime_us=5_000_000, more=b""):
    """A record for each line, numbered from `first`. A record's uptime follows from its number."""
    return [
        b"4,%d,%d,-%b;%b\n" % (sequence, uptime_us + sequence, more, line)
        for sequence, line in enumerate(text.splitlines(), first)
    ]


def fragments(record, size):
    """A record as extended netconsole sends it when it is longer than `size`."""
    header, _, body = record.partition(b";")
    return [
        b"%b,ncfrag=%d/%d;%b" % (header, offset, len(body), body[offset : offset + size])
        for offset in range(0, len(body), size)
    ]


def stamped(text, uptime_s=5):
    """As pstore has it: a level and a timestamp before each line."""
    return b"".join(
        b"<4>[%5d.%06d] %b\n" % (uptime_s, number, line)
        for number, line in enumerate(text.splitlines())
    )
