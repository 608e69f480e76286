"""How long each console ran which kernel, as the statistics and the metrics give it."""

import asyncio
from dataclasses import replace

import pytest
from prometheus_client import CollectorRegistry

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.service.kernels import MAX_KERNEL_SERIES, SAMPLE_S, RunningKernels
from oopswatch.store.queries import stats
from tests.support.stores import open_store
from tests.support.waiting import eventually

VM = ConsoleStatus(name="vm", source="unix:vm", state="up", since=0, kernel="6.1.0")


class Sampler:
    def __init__(self, store):
        self.store, self.registry, self._consoles, self._samples = store, CollectorRegistry(), [], 0
        kernels = RunningKernels(store, self.registry, self._sample, store.clock)
        self.task = asyncio.create_task(kernels.run())

    def _sample(self):
        self._samples += 1
        return self._consoles

    async def run(self, seconds, *consoles, step_s=30):
        self._consoles = consoles
        for _ in range(seconds // step_s):
            await eventually(self._is_asleep)
            samples = self._samples
            self.store.clock.skip(step_s)
            await eventually(lambda: self._samples > samples)  # noqa: B023

    def _is_asleep(self):
        return self.task.get_coro().cr_await.__name__ == "sleep"

    async def seconds_by_kernel(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        rates = await stats.rates(self.store, "kernel")
        return {rate.name: rate.machine_hours * 3600 for rate in rates}


@pytest.fixture
async def sampler(tmp_path):
    async with open_store(tmp_path) as store:
        sampler = Sampler(store)
        await asyncio.sleep(0)
        yield sampler
        sampler.task.cancel()


async def test_only_time_that_a_console_is_up_with_a_kernel_counts(sampler):
    await sampler.run(360, VM)
    for idle in ({"state": "down"}, {"silent": True}, {"kernel": None}):
        await sampler.run(90, replace(VM, **idle))
    await sampler.run(180, VM)
    await sampler.run(720, replace(VM, kernel="6.2.0"))
    expected = {"6.1.0": 540, "6.2.0": 720}
    assert await sampler.seconds_by_kernel() == pytest.approx(expected, abs=25)


async def test_time_in_which_the_daemon_stood_still_does_not(sampler):
    await sampler.run(360, VM)
    await sampler.run(86_400, VM, step_s=86_400)
    assert await sampler.seconds_by_kernel() == pytest.approx({"6.1.0": 360}, abs=25)


async def test_the_metric_has_a_bounded_number_of_series(sampler):
    rare = [replace(VM, source=f"{n}", kernel=f"5.{n}") for n in range(MAX_KERNEL_SERIES + 9)]
    await sampler.run(int(SAMPLE_S), *rare, VM, replace(VM, source="other"), step_s=int(SAMPLE_S))
    [metric] = sampler.registry.collect()
    counts = {sample.labels["kernel"]: sample.value for sample in metric.samples}
    assert (len(counts), counts["6.1.0"], counts["other"]) == (MAX_KERNEL_SERIES + 1, 2, 10)
