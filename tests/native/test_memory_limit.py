"""The memory limit that the kernels read, on made-up cgroups."""

import math

import pytest

from tests.native.build import OPS, run

pytestmark = pytest.mark.any_paddle

PROGRAM = """
#include <cstdio>
#include "core/memory_limit.cc"
int main(int, char** words) { std::printf("%f", paddle_ext::cgroup_memory_limit(words[1])); }
"""
V1 = "memory.limit_in_bytes"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    source = tmp_path_factory.mktemp("limit") / "reader.cc"
    source.write_text(PROGRAM)
    run("g++", "-std=c++17", f"-I{OPS}", source, "-o", source.with_suffix(""))
    return source.with_suffix("")


@pytest.mark.parametrize(
    ("memberships", "files", "limit"),
    [
        ("0::/user/job:1", {"user/job:1/memory.max": 5, "other/memory.max": 1}, 5),
        ("0::/a/b/c", {"a/memory.max": 7, "a/b/memory.max": 9, "a/b/c/memory.max": "max"}, 7),
        ("0::/", {"memory.max": 3}, 3),
        ("0::/a", {"a/memory.max": "max"}, math.inf),
        (
            "5:cpu:/other\n4:blkio,memory:/slurm/job/step\n0::/",
            {f"memory/{V1}": 2**63, f"memory/slurm/job/{V1}": 4, f"memory/other/{V1}": 1},
            4,
        ),
        ("4:memory:/docker/mounted-as-the-top", {f"memory/{V1}": 6}, 6),
        ("", {"memory.max": 8}, 8),
    ],
)
def test_the_least_limit_above_the_process(reader, memberships, files, limit, tmp_path):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": memberships, **tree}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert float(run(reader, tmp_path)) == limit
