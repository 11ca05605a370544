"""Compiles the whole library again, so pytest runs it only when it is named."""

import shutil

from paddle_ext._native.build import cache_dir
from tests.test_training import check_two_ranks


def test_two_ranks_that_find_no_library_build_it_once(tmp_path):
    for objects in cache_dir().glob("paddle_ext_ops-*.build"):  # only to keep this test short
        shutil.copytree(objects, tmp_path / objects.name)
    assert check_two_ranks(PADDLE_EXT_CACHE_DIR=tmp_path).count("paddle_ext: compiling") == 1
