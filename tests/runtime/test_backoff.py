"""Waits double up to a cap, with jitter."""

import pytest

from oopswatch.runtime.backoff import backoff_s


@pytest.mark.parametrize(("failures", "ceiling_s"), [(1, 1), (2, 2), (4, 8), (7, 60), (10**6, 60)])
def test_a_wait_is_between_half_its_ceiling_and_all_of_it(failures, ceiling_s):
    waits = {backoff_s(failures, first_s=1, longest_s=60) for _ in range(20)}
    assert len(waits) > 1
    assert all(ceiling_s / 2 <= wait <= ceiling_s for wait in waits)
