"""The tags that name releases, and which of them a crashed kernel already has."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from oopswatch.grouping.releases import Version, upstream_release, version_of
from oopswatch.kernel import Crash

_UPSTREAM = re.compile(r"v?[\d.]+(?:-rc\d+)?")
_OLDEST = Version((), (), 0)


class Baseline(NamedTuple):
    """What a crashed kernel is known to contain."""

    release: str | None
    """As the crash names it."""
    tag: str | None
    """The newest tag that it contains."""
    is_exact: bool
    """Whether it is that tag, so that its source is the tag's."""
    is_known: bool
    """Whether it is that tag, or says that it was built from it."""

    def contains(self, tag: str | None) -> bool:
        """Whether it has the commits that a tag was the first to release."""
        return bool(tag and self.tag) and _descends(self.tag or "", tag or "")

    def has(self, applied: Iterable[str | None], reverted: Iterable[str]) -> bool:
        """Whether it has a change that some tags brought, and that others took back."""
        last_in, last_out = (
            max((order(tag) for tag in tags if tag and self.contains(tag)), default=None)
            for tags in (applied, reverted)
        )
        return last_in is not None and (last_out is None or last_in > last_out)

    def caveat(self) -> str | None:
        """Why it may have commits that were not left out."""
        if self.is_known:
            return None
        kernel = f"{self.release} is no tag" if self.release else "The crash names no kernel"
        left_out = f"only what {self.tag} has is" if self.tag else "nothing is"
        return f"{kernel}, so it cannot be told which commits it has: {left_out} left out."


def baseline_of(crash: Crash, tags: Iterable[str]) -> Baseline:
    """A distribution's kernel is taken for the upstream release that it names."""
    if not (crash.kernel and version_of(crash.kernel)):
        return Baseline(crash.kernel, None, is_exact=False, is_known=False)
    upstream = upstream_release(crash.kernel, crash.build, crash.banner)
    tag = max((each for each in tags if _descends(upstream, each)), key=order, default=None)
    is_same = tag is not None and order(tag)[0] == order(upstream)[0]
    is_exact = is_same and _local(tag or "") == _local(crash.kernel)
    return Baseline(crash.kernel, tag, is_exact, is_exact or (is_same and upstream != crash.kernel))


def release_tags(tips: Mapping[str, str]) -> dict[str, str]:
    """The commit of each tag that names a release."""
    tags = ((name.removeprefix("refs/tags/"), commit) for name, commit in tips.items())
    return {name: commit for name, commit in tags if version_of(name)}


def first_tags(walk: Iterable[list[str]], tags: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each commit of a walk from the tags, with the oldest tag that contains it."""
    reached = {tags[name]: name for name in sorted(tags, key=order, reverse=True)}
    for commit, *parents in walk:
        tag = reached.pop(commit)
        for parent in parents:
            reached[parent] = min(reached.get(parent, tag), tag, key=order)
        yield commit, tag


def first_in_each_series(tags: Iterable[str | None]) -> list[str]:
    """Of some tags, the oldest of each series, oldest first."""
    newest_first = sorted(filter(None, tags), key=order, reverse=True)
    firsts = {(order(each)[0].series, _vendor(each)): each for each in newest_first}
    return sorted(firsts.values(), key=order)


def is_mainline(tag: str) -> bool:
    """Whether every later release contains it."""
    return not (order(tag)[0].stable or _local(tag))


@lru_cache(maxsize=16384)
def order(tag: str) -> tuple[Version, list[int]]:
    """A key that sorts older tags first."""
    return version_of(tag) or _OLDEST, [int(each) for each in re.findall(r"\d{1,18}", _local(tag))]


def _descends(release: str, tag: str) -> bool:
    if is_mainline(tag):
        return order(tag) <= order(release)
    is_same_branch = order(tag)[0].series == order(release)[0].series
    return (
        is_same_branch and _vendor(tag) in ("", _vendor(release)) and order(tag) <= order(release)
    )


def _local(release: str) -> str:
    return _UPSTREAM.sub("", release, count=1)


def _vendor(release: str) -> str:
    """`-rt` of `v6.1.50-rt13`."""
    return re.sub(r"[\d.]+", "", _local(release))
