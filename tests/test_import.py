"""What importing the package does, and what it leaves for the first use of a name."""

import pickle

import paddle_ext as pe
from tests.support import process


def test_paddle_is_imported_by_the_first_name_even_inside_to_static():
    code = """
        import sys
        import paddle_ext as pe
        assert {*pe.__all__, "dataflow", "ext_op"} <= set(dir(pe))
        assert not hasattr(pe, "optimise")
        assert "paddle" not in sys.modules

        import numpy as np, paddle
        from paddle.jit.sot import psdb

        def negate(x):
            psdb.fallback()  # SOT now tries to trace each function that is called from here
            one = pe.bbox_iou(paddle.to_tensor([[0.0, 0, 1, 1]]), paddle.to_tensor([[0.0, 0, 1, 1]]))
            return pe.py_func(np.negative, x * one[0], paddle.static.InputSpec([1]))

        print(paddle.jit.to_static(negate, full_graph=False)(paddle.ones([1])).item())
        print(pe.ext_op.__name__, pe.dataflow.__name__)
    """
    assert process.python(code).split() == ["-1.0", "paddle_ext.ext_op", "paddle_ext.dataflow"]


def test_a_star_gives_every_name():
    names = {}
    exec("from paddle_ext import *", names)
    assert set(names) - {"__builtins__"} == set(pe.__all__)


def test_every_feature_works_after_a_pickle_has_loaded_the_library():
    code = """
        import pickle, sys
        import numpy as np, paddle
        pickle.loads(bytes.fromhex(sys.argv[1]))(*[paddle.ones([1, 1, 3, 3])] * 2)

        import paddle_ext as pe
        x, spec = paddle.ones([2]), paddle.static.InputSpec([2])
        print(paddle.jit.to_static(lambda x: pe.py_func(np.negative, x, spec))(x).tolist())
    """
    pickled = pickle.dumps(pe.depthwise_conv2d)
    assert process.python(code, pickled.hex()) == "[-1.0, -1.0]\n"


def test_importing_every_name_compiles_and_patches_nothing(tmp_path):
    code = """
        import inspect, sys
        import paddle, paddle.inference

        def members():
            modules = [m for name, m in list(sys.modules.items()) if name.split(".")[0] == "paddle"]
            owners = [*modules, paddle.base.core.eager, paddle.base.core.eager.ops]
            owners += [x for m in owners for x in vars(m).values() if inspect.isclass(x)]
            return {id(owner): (owner, dict(vars(owner))) for owner in owners}.values()

        before = members()
        import paddle_ext as pe
        for name in dir(pe):
            getattr(pe, name)
        for owner, old in before:
            now = vars(owner)
            for name in old.keys() | now.keys():
                # Python adds each submodule that is imported, and protobuf each enum that is read.
                is_harmless = name not in old and isinstance(now[name], (type(sys), int))
                if now.get(name) is not old.get(name) and not is_harmless:
                    print(owner.__name__, name)
    """
    assert process.python(code, env={"PADDLE_EXT_CACHE_DIR": tmp_path / "cache"}) == ""
    assert not (tmp_path / "cache").exists()
