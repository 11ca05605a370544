import ctypes
import importlib
import os

import pytest

from tests.npu.simulator.build import build


def pytest_addoption(parser):
    parser.addoption(
        "--hardware", action="store_true", help="run the contract on real Ascend devices"
    )


def pytest_ignore_collect(collection_path, config):
    if config.getoption("hardware") and collection_path.name != "test_contract.py":
        return True
    return None


def pytest_configure(config):
    if not config.getoption("hardware"):
        config.simulator = folder = build(config.cache.mkdir("simulator"))
        # The simulated device has no kernel that makes a view contiguous.
        os.environ.update(CUSTOM_DEVICE_ROOT=str(folder / "plugin"), FLAGS_use_stride_kernel="0")
        # As the real plugin does by linking them.
        for library in ("common/libnnopbase.so", "whole/libascendcl.so", "whole/libopapi.so"):
            ctypes.CDLL(str(folder / library))
    config.pluginmanager.register(importlib.import_module("tests.support.fixtures"))


class Simulator:
    def __init__(self, folder):
        self.folder = folder
        self._library = ctypes.CDLL(str(folder / "common/libsimulator.so"))
        self._library.sim_count.restype = ctypes.c_long

    def set(self, **settings):
        for name, value in settings.items():
            self._library.sim_set(name.encode(), str(value).encode())

    def count(self, counter):
        return self._library.sim_count(counter.encode())

    def current_device(self):
        return self._library.sim_current_device()

    def counting(self, *counters):
        """Returns a function that gives how far each counter has risen since now."""
        start = [self.count(counter) for counter in counters]
        return lambda: [self.count(counter) - old for counter, old in zip(counters, start)]

    def fail(self, function, status, skip=0):
        self.set(fail=f"{function}#{self.count(function) + skip + 1}", status=status)


@pytest.fixture(autouse=True)
def sim(request):
    """The simulator, reset and checked for leaks; None on hardware."""
    import paddle

    paddle.set_device("npu:0")
    if request.config.getoption("hardware"):
        yield None
        return
    simulator = Simulator(request.config.simulator)
    simulator.set(chip="Ascend910B3", defer="", fail="", decline="", workspace="", mute="")
    yield simulator
    assert simulator.count("live handles") == 0
