"""Compiles the whole library again, so pytest runs it only when it is named."""

import shutil

from paddle_ext._native.build import cache_dir
from tests.support import process
from tests.test_training import check_two_ranks


def test_two_ranks_that_find_no_library_build_it_once(tmp_path):
    for objects in cache_dir().glob("paddle_ext_ops-*.build"):  # only to keep this test short
        shutil.copytree(objects, tmp_path / objects.name)
    assert check_two_ranks(PADDLE_EXT_CACHE_DIR=tmp_path).count("paddle_ext: compiling") == 1


def test_raw_ops_beside_the_packages_own(tmp_path):
    code = """
        import sys, paddle, paddle_ext as pe
        from paddle.utils import cpp_extension
        arguments = pe.extension_args()
        arguments["extra_cxx_cflags"].append("-O0")  # only to keep this test short
        raw = cpp_extension.load(name="mine", build_directory=sys.argv[1], **arguments)
        x, weight = paddle.ones([1, 1, 3, 3]), paddle.ones([1, 1, 3, 3])
        y = raw.paddle_ext_depthwise_conv2d(x, weight, [1, 1], [0] * 4, [1, 1], False, False, -1, 3)
        print(y.item(), pe.depthwise_conv2d(x, weight).item())

        paddle.enable_static()
        try:
            pe.depthwise_conv2d(paddle.ones([3]), paddle.ones([1, 1, 3, 3]))
        except ValueError as error:
            print(error)
    """
    assert "9.0 9.0\ndepthwise_conv2d: x must be 4-D" in process.python(code, tmp_path)
