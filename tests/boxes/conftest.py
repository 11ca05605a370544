import pytest


@pytest.fixture(params=[pytest.param("kernel", marks=pytest.mark.any_paddle), "composed"])
def path(request, composed):
    composed(request.param == "composed")
