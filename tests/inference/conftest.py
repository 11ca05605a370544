import paddle
import pytest

import paddle_ext as pe
from paddle_ext._native.build import cache_dir
from tests.inference.graphs import RandomGraph
from tests.inference.support import export_function
from tests.support import modes


def _files(tmp_path_factory, activation):
    def network(x):
        return RandomGraph(0).pointwise(activation(RandomGraph(0).pointwise(x, 48))).abs()

    folder = tmp_path_factory.mktemp("user's model")
    export_function(modes.DEFAULT_IR, network, folder / "model", [None, 32, None, None])
    return folder / ("model.json" if modes.HAS_PIR else "model.pdmodel"), folder / "model.pdiparams"


@pytest.fixture(scope="session")
def stock_files(tmp_path_factory):
    """The paths of the two files of a model that leaves one op to Paddle."""
    return _files(tmp_path_factory, paddle.stanh)


@pytest.fixture(scope="session")
def whole_files(tmp_path_factory):
    return _files(tmp_path_factory, paddle.tanh)


@pytest.fixture
def environment(tmp_path):
    """A cache of its own, which holds the built ops."""
    (folder := tmp_path / "cache").mkdir()
    pe.load_ops()
    for library in cache_dir().glob("paddle_ext*/libpaddle_ext*.so"):
        (folder / library.parent.name).symlink_to(library.parent)
    return {"PADDLE_EXT_CACHE_DIR": folder}
