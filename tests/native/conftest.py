import pytest

from tests.native.graphs import STEPS, WHOLE_GRAPHS, write_graphs


@pytest.fixture(scope="session")
def graphs(tmp_path_factory):
    """One for each kind of step. They are exported once, for every toolchain."""
    return write_graphs(tmp_path_factory.mktemp("graphs"), range(len(STEPS) + len(WHOLE_GRAPHS)))


@pytest.fixture(scope="session")
def more_graphs(graphs, tmp_path_factory):
    seeds = range(len(graphs), 3 * len(graphs))
    return graphs + write_graphs(tmp_path_factory.mktemp("graphs"), seeds)
