"""Real parts, made once a run. One that is missing fails the test: nothing here skips."""

import pytest

from tests.e2e.rig.install import build_wheel, install
from tests.e2e.rig.kernel import stock_kernel


@pytest.fixture(scope="session")
def kernel():
    return stock_kernel()


@pytest.fixture(scope="session")
def oopslab(kernel):
    """The path of our crashing module, with debug information."""
    return kernel.build_module()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The path of the `oopswatch` command that the wheel installs."""
    return install(wheel, tmp_path_factory.mktemp("venv"))
