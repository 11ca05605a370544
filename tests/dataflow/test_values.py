"""Nodes see what was fed, and arrays hold a tensor's values."""

import array
import collections
import dataclasses
import threading
import types

import numpy as np
import paddle
import pytest

import paddle_ext.dataflow as df
from tests.dataflow.helpers import node, on_threads, single

pytestmark = [on_threads, pytest.mark.usefixtures("deploy")]

Pair = collections.namedtuple("Pair", "image label")


@dataclasses.dataclass(frozen=True)
class Sample:
    image: object


class Batch(list):
    pass


def in_object_array(item):
    holder = np.empty(1, object)
    holder[0] = item
    return holder


def passed_through(item):
    graph, data = single(node(lambda x: x))
    assert graph.feed({data: item}) == 0
    return graph.fetch()[0][0]


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: x, lambda x: x),
        (lambda x: {"a": [(x,)]}, lambda x: x["a"][0][0]),
        (lambda x: collections.OrderedDict(a=x), lambda x: x["a"]),
        (lambda x: collections.defaultdict(lambda: 0, a=x), lambda x: x["a"]),
        (lambda x: collections.UserDict(a=x), lambda x: x["a"]),
        (lambda x: collections.deque([x]), lambda x: x[0]),
        (lambda x: Batch([x]), lambda x: x[0]),
        (in_object_array, lambda x: x[0]),
        (lambda x: Pair(x, 0), lambda x: x.image),
        (Sample, lambda x: x.image),
        (lambda x: types.SimpleNamespace(image=x), lambda x: x.image),
    ],
)
def test_a_change_after_feed_is_not_seen(wrap, unwrap):
    for buffer in np.ones(1), paddle.ones([1]), bytearray([1]), array.array("f", [1]), [1]:
        item = wrap(buffer)
        received = passed_through(item)
        buffer[0] = 2
        assert (type(received), type(unwrap(received))) == (type(item), type(buffer))
        assert unwrap(received)[0] == 1


def test_repeats_and_cycles_are_kept_and_other_objects_are_shared():
    item = collections.OrderedDict(lock=threading.Lock(), twice=[np.ones(1)] * 2)
    item["self"] = item
    received = passed_through(item)
    assert received["self"] is received is not item
    assert received["twice"][0] is received["twice"][1] is not item["twice"][0]
    assert received["lock"] is item["lock"]


def test_a_container_that_cannot_be_copied_is_shared_with_a_warning(caplog):
    class Named(collections.OrderedDict):
        def __init__(self, name):
            super().__init__(name=name)

    item = Named("mine")
    assert passed_through([item])[0] is item
    assert "a Named cannot be copied" in caplog.text


def test_endless_nesting_is_refused():
    (graph, data), item = single(node(len)), []
    for _ in range(20_000):
        item = [item]
    assert (graph.feed({data: item}), graph.feed_data({data: item})) == (145000, 145021)


def test_a_fed_tensor_keeps_its_gradient():
    leaf = paddle.to_tensor([1.0], stop_gradient=False)
    leaf_copy, doubled = passed_through([leaf, leaf * 2])
    (leaf_copy * 3 + doubled).backward()
    assert (leaf_copy.grad.item(), leaf.grad.item()) == (3, 2)


def test_a_tensor_is_fed_in_static_mode():
    tensor = paddle.ones([1])
    paddle.enable_static()
    received = passed_through(tensor)
    paddle.disable_static()
    tensor[0] = 2
    assert received.tolist() == [1]


@pytest.mark.parametrize("values", [1.5, [1.5, -2.0]])
def test_bfloat16_becomes_float32(values):
    tensor, expected = paddle.to_tensor(values).astype("bfloat16"), np.float32(values)
    data = df.FlowData()
    graph = df.FlowGraph(
        [node(lambda x: x, batch=batch)(data) for batch in (None, df.CountBatch(1))]
    )
    graph.feed({data: tensor})
    graph.feed_data({data: tensor})
    graph.feed_data({data: [tensor]})
    for fed in expected, expected, [expected]:
        (plain,), (batched,) = graph.fetch_data([0])[0], graph.fetch([1])[0]
        np.testing.assert_array_equal(plain.numpy(), np.float32(fed), strict=True)
        np.testing.assert_array_equal(batched, np.float32([fed]), strict=True)
