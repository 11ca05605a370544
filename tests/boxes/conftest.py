import pytest


@pytest.fixture(params=["kernel", "composed"])
def path(request, composed):
    composed(request.param == "composed")
