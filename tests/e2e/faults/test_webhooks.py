"""Webhooks that misbehave delay no other, show in health, and get every alert in the end."""

import threading
import time
from contextlib import ExitStack

from tests.e2e.faults.peers import accept, problems, webhook
from tests.support.waiting import DEADLINE_S, wait_until


def slowly(request):
    time.sleep(1)
    accept(request)


def endlessly(status):
    def answer(request):
        request.send_response(status)
        request.end_headers()
        while True:  # Until the daemon hangs up.
            request.wfile.write(b"x" * 65_536)

    return answer


def test_down_slow_hanging_and_endless(bench):
    repaired = threading.Event()
    answers = {
        "down": accept,
        "slow": slowly,
        "hanging": lambda request: repaired.wait(4 * DEADLINE_S),
        "endless": endlessly(200),
        "throttling": endlessly(429),  # The one answer whose body is read.
    }
    with ExitStack() as stack:
        hooks = {name: stack.enter_context(webhook(started=name != "down")) for name in answers}
        stack.callback(repaired.set)
        for name, hook in hooks.items():
            hook.answer = answers[name]
        tables = [
            hook.table(name, timeout_s=1 if name == "hanging" else DEADLINE_S)
            for name, hook in hooks.items()
        ]
        daemon = stack.enter_context(bench.running(*tables))

        bench.crash(daemon, "first")
        expected = [
            "webhook down: connection refused",
            "webhook hanging: no answer within 1 s",
            "webhook throttling: HTTP 429 Too Many Requests",
        ]
        wait_until(lambda: sorted(problems(daemon).splitlines()) == expected)
        bench.crash(daemon, "second")
        wait_until(lambda: len(bench.hook.announced()) == 4)

        hooks["down"].start()
        hooks["hanging"].answer = hooks["throttling"].answer = accept
        wait_until(lambda: not daemon.metric("oopswatch_outbox_pending"))
        bench.assert_recovered(daemon)
        for name, hook in hooks.items():
            assert [len(ids) for ids in hook.announced().values()] == [1] * 4, name
        assert len(hooks["endless"].requests) == len(hooks["slow"].requests) == 4
