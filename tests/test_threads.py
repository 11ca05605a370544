"""The engine's pool, as a program meets it. tests/native runs it under ThreadSanitizer."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from paddle_ext.inference.isolation import isolated
from tests.support import process
from tests.support.process import workers

pytestmark = pytest.mark.any_paddle


def convolve(threads):
    random = np.random.default_rng(0)
    x, weight = (
        paddle.to_tensor(random.standard_normal(shape, "float32"))
        for shape in ([2, 32, 96, 96], [32, 1, 7, 7])
    )
    pe.set_num_threads(threads)
    return pe.depthwise_conv2d(x, weight).numpy().tobytes()


def status(name):
    return [
        line.split()[1]
        for worker in workers()
        for line in (worker / "status").read_text().splitlines()
        if line.startswith(name + ":")
    ]


def test_a_forked_child_starts_its_own_workers():
    def child():
        inherited = len(workers())
        return inherited, convolve(3), len(workers()), pe.get_num_threads()

    assert convolve(3) == (expected := convolve(1))
    assert isolated(child) == (0, expected, 2, 3)


def test_idle_workers_sleep_until_there_is_work():
    def settled_wakings():
        for _ in range(100):
            time.sleep(0.05)
            if set(status("State")) == {"S"}:
                return sum(map(int, status("voluntary_ctxt_switches")))
        pytest.fail("a worker never went to sleep")

    convolve(2)
    wakings = settled_wakings()
    assert settled_wakings() == wakings
    convolve(2)
    assert settled_wakings() > wakings


def test_many_callers_share_one_worker_for_each_further_core():
    def child():
        with ThreadPoolExecutor(cores + 3) as callers:
            results = set(callers.map(convolve, [2] * 40))
        return results, len(workers())

    cores = len(os.sched_getaffinity(0))
    results, count = isolated(child)
    assert results == {convolve(1)} and 1 <= count < max(cores, 2)


def test_workers_do_not_inherit_the_binding_of_their_caller():
    def bound_caller():
        os.sched_setaffinity(0, [min(cores)])
        convolve(2)

    def child():
        with ThreadPoolExecutor(1) as caller:
            caller.submit(bound_caller).result()
        return [os.sched_getaffinity(int(worker.name)) for worker in workers()]

    cores = os.sched_getaffinity(0)
    assert isolated(child) == [cores]


def test_paddles_threads_stop_spinning_once_ours_need_the_cores():
    code = """
        import os, sys, threading
        from paddle_ext._native.library import library
        from tests.test_threads import convolve
        def show_spin_milliseconds(threads):
            convolve(threads)
            print(library().kmp_get_blocktime())
        show_spin_milliseconds(1)
        show_spin_milliseconds(2)
        sys.stdout.flush()
        if os.fork() == 0:
            show_spin_milliseconds(2)
            sys.exit()
        os.wait()
        os.environ["KMP_BLOCKTIME"] = "200"  # the user's own choice stands
        threading.Thread(target=show_spin_milliseconds, args=[2]).start()
    """
    assert process.python(code).split() == ["200", "1", "1", "200"]


def test_workers_get_all_the_cores_where_openmp_binds_the_main_thread():
    code = """
        import os, paddle
        from tests.test_threads import convolve, workers
        paddle.ones([300, 300]) @ paddle.ones([300, 300])
        convolve(2)
        print(len(os.sched_getaffinity(0)), len(os.sched_getaffinity(int(workers()[0].name))))
    """
    assert process.python(code, env={"KMP_AFFINITY": "compact"}).split() == [
        "1",
        str(len(os.sched_getaffinity(0))),
    ]
