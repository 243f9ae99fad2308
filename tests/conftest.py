import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from the modules imported so far, which vary with the test order.
providers._get_local_constants = lambda: providers._local_constants
torch.set_num_threads(1)
# Test processes share the cores, so a thread that spins while it waits takes another test's time.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
SLOW_FIXTURES = {"browser", "tab", "tiny_models", "real_data"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that are slow because of their folder or their fixtures.

    Under pytest-xdist, one process makes the project and runs all the tests that use it.
    """
    for item in items:
        if item.path.parent.name == "project" or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "project" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("project"))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["FARFIELD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FARFIELD_TEST_DATA"):
        pytest.skip("FARFIELD_TEST_DATA is not set")
    return Path(os.environ["FARFIELD_TEST_DATA"]).resolve()
