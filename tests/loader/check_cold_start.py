"""Links the ops again, so pytest runs it only when it is named."""

import shutil

import paddle_ext as pe
from paddle_ext._native import engine
from paddle_ext._native.build import cache_dir
from tests.test_training import check_two_ranks


def test_two_ranks_that_find_no_ops_build_them_once(tmp_path):
    pe.load_ops()
    # The engine, as after an install; and the ops' objects, only to keep this test short.
    for folder in [engine.library_path().parent, *cache_dir().glob("paddle_ext_ops-*.build")]:
        shutil.copytree(folder, tmp_path / folder.name)
    assert check_two_ranks(PADDLE_EXT_CACHE_DIR=tmp_path).count("paddle_ext: compiling") == 1
