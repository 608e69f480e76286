"""The report of a bug for the kernel's developers, as a mail or as Markdown. Nothing is sent."""

from oopswatch.upstream.report import Evidence, Seen, UpstreamReport, upstream_report

__all__ = ["Evidence", "Seen", "UpstreamReport", "upstream_report"]
