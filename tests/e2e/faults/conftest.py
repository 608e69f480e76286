import pytest

from tests.e2e.faults.bench import bench_in


@pytest.fixture
def bench(installed, tmp_path):
    with bench_in(tmp_path, installed) as made:
        yield made
