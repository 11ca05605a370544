import threading

import pytest

import paddle_ext.dataflow as df

FAILED = ([], 145000)

on_dask = pytest.mark.parametrize("client", ["dask"], indirect=True)
on_threads = pytest.mark.parametrize("client", ["threads"], indirect=True)


def node(function, inputs=1, name=None, batch=None):
    point, made = df.FuncProcessPoint(py_func=function), df.FlowNode(inputs, 1, name)
    made.add_process_point(point)
    for index in range(inputs if batch else 0):
        made.map_input(index, point, index, [batch])
    return made


def stream(graph, data, items, results=None):
    """Feeds from another thread while fetching here."""
    feeder = threading.Thread(
        target=lambda: [graph.feed({data: item}) for item in items], daemon=True
    )
    feeder.start()
    fetched = [graph.fetch() for _ in range(results or len(items))]
    feeder.join()
    return fetched


def single(made):
    data = df.FlowData()
    return df.FlowGraph([made(data)]), data
