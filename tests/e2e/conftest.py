"""Real parts, made once a run. One that is missing fails the test: nothing here skips."""

import shutil

import pytest

from tests.e2e.rig.install import build_package, build_wheel, copy_checkout, install
from tests.e2e.rig.kernel import stock_kernel
from tests.e2e.rig.machine import make_disk, running_machine
from tests.e2e.rig.rootfs import copy_debian, precompile, run_inside
from tests.support.manual import example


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


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    return build_package(tmp_path_factory.mktemp("package"))


@pytest.fixture(scope="session")
def disk(kernel, oopslab, package, tmp_path_factory):
    """Debian, with oopswatch installed from a clone. / has the modules and the package."""
    folder = tmp_path_factory.mktemp("disk")
    root = copy_debian(folder / "root")
    copy_checkout(root / "clone")
    for file in (package, oopslab, *map(kernel.stock_module, ("reed_solomon", "ramoops"))):
        shutil.copy(file, root)
    # Before the boot, since pip takes minutes under emulation.
    precompile(root, package)
    run_inside(root, "cd /clone\n" + example("install.md", "Install", "sh"))
    yield (image := make_disk(kernel, root, folder / "disk.img"))
    image.unlink()


@pytest.fixture
def machine(kernel, disk, tmp_path):
    """That system, booted under systemd."""
    with running_machine(kernel, disk, tmp_path) as machine:
        yield machine
