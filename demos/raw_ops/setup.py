"""Builds the raw ops into a package of your own.

pip install --no-build-isolation ./demos/raw_ops
"""

from paddle.utils.cpp_extension import CppExtension, setup

import paddle_ext as pe

setup(name="raw_ops", ext_modules=CppExtension(**pe.extension_args()))
