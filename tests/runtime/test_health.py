"""A problem shows in health while it lasts, and cannot fill the log."""

import pytest
from structlog.testing import capture_logs

from oopswatch.runtime.health import LOG_AGAIN_S, MAX_REASONS_LOGGED, Health, Problem
from tests.support.clock import FastForwardClock


@pytest.fixture
def health():
    return Health(FastForwardClock())


@pytest.fixture
def problem(health):
    return Problem(health, "webhook chat", failed="failed", recovered="works", webhook="chat")


def test_a_problem_is_listed_until_it_is_cleared(health, problem):
    problem.set("HTTP 500")
    problem.set("HTTP 503")
    assert health.problems() == ["webhook chat: HTTP 503"]
    problem.clear()
    assert health.problems() == []


def test_a_flapping_part_is_logged_once_in_a_while(health, problem):
    with capture_logs() as records:
        for _ in range(2):
            for _ in range(100):
                problem.set("HTTP 500")
                problem.clear()
            health.clock.skip(LOG_AGAIN_S)
    assert [record["event"] for record in records] == ["failed", "works"] * 2
    assert records[0].items() >= {"webhook": "chat", "reason": "HTTP 500"}.items()


def test_ever_new_reasons_are_not_all_logged(health, problem):
    with capture_logs() as records:
        for attempt in range(100):
            problem.set(f"attempt {attempt} failed")
    assert len(records) == MAX_REASONS_LOGGED
    assert health.problems() == ["webhook chat: attempt 99 failed"]
