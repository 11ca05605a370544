"""The wheel is pure Python and carries the C++ as source, to be compiled on first use.

A compiled op is tied to one Paddle build, and pip's isolated build cannot see the user's.
"""

from setuptools import find_namespace_packages, find_packages, setup

cpp_folders = ["custom_ops", *(f"custom_ops.{p}" for p in find_namespace_packages("custom_ops"))]

setup(
    packages=[*find_packages(include=["paddle_ext*"]), *(f"paddle_ext.{p}" for p in cpp_folders)],
    package_dir={"paddle_ext": "paddle_ext", "paddle_ext.custom_ops": "custom_ops"},
    package_data={"": ["*.cc", "*.h", "py.typed"]},
)
