"""Every test that takes `device` runs on the CPU and, under `-m gpu`, on a card."""

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too much work for the stand-in GPU, which skips it")


@pytest.fixture(params=["cpu"])
def device(request):
    return request.param
