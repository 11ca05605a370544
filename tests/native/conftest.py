import pytest

from tests.native.graphs import write_graphs


@pytest.fixture(scope="session")
def graphs(tmp_path_factory):
    """Exported once, for every toolchain."""
    return write_graphs(tmp_path_factory.mktemp("graphs"))
