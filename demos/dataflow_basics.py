"""The two ways to build a DataFlow graph: from a decorated function, and node by node."""

import tempfile
from pathlib import Path

import numpy as np

import paddle_ext.dataflow as df


@df.pyflow
def total(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left + right


def main(deploy_file: Path) -> None:
    df.init({"ge.socVersion": "any", "ge.experiment.data_flow_deploy_info_path": str(deploy_file)})
    left, right = df.FlowData(), df.FlowData()
    item = {left: np.int32([[1, 2]]), right: np.int32([[2, 3]])}

    graph = df.FlowGraph([total.fnode()(left, right)])
    df.utils.generate_deploy_template(graph, deploy_file)
    graph.feed(item)
    print(graph.fetch())

    node = df.FlowNode(input_num=2, output_num=1, name="total")
    node.add_process_point(
        df.FuncProcessPoint(Path(__file__).parent / "dataflow_udf/add_func.json")
    )
    graph = df.FlowGraph([node(left, right)])
    graph.feed_data(item, df.FlowInfo())
    print(graph.fetch_data())
    df.finalize()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "deploy.json"))
