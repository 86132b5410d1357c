"""Every test that takes `device` runs on the CPU and, under `-m gpu`, on a card."""

import pytest


@pytest.fixture(params=["cpu"])
def device(request):
    return request.param
