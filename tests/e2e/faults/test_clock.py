"""The wall clock jumps, as libfaketime has the daemon see it."""

from tests.e2e.faults.peers import accept, problems
from tests.e2e.rig import debian
from tests.support.waiting import wait_until


def unavailable(request):
    request.send_error(503)


def test_jumps_split_no_report_and_delay_no_retry(bench):
    [library] = debian.unpack("libfaketime").glob("**/libfaketimeMT.so.1")
    offset, draft = bench.folder / "offset", bench.folder / "offset.draft"
    offset.write_text("+0")
    environment = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }
    with bench.running(env=environment) as daemon:
        for way, jump in [("back", "-400d"), ("forward", "+400d")]:
            bench.hook.answer = unavailable
            bench.crash(daemon, f"before_{way}")
            wait_until(lambda: "HTTP 503" in problems(daemon))
            report = bench.expect(f"across_{way}")
            bench.guest.write(report[:200])
            draft.write_text(jump)
            draft.rename(offset)
            bench.guest.write(report[200:])
            bench.hook.answer = accept
            bench.assert_recovered(daemon)
        bench.crash(daemon, "after")
        bench.assert_recovered(daemon)
    crashes = [alert["crash"] for alert in bench.hook.requests]
    assert all(crash["complete"] for crash in crashes if "across" in crash["title"])
    assert len({crash["time"][:4] for crash in crashes}) == 3
