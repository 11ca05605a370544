"""deploy.json is the template that the first release wrote for this graph."""

from pathlib import Path

import paddle_ext.dataflow as df
from tests.dataflow.helpers import node, stream


@df.pyflow
def where(seen):
    return [*seen, df.get_running_device_id()]


@df.pyflow
class Last:
    @df.method
    def run(self, seen):
        return where(seen)


def test_each_entry_places_its_node(tmp_path):
    text = Path(__file__).with_name("deploy.json").read_bytes()
    for device in range(1, 6):
        text = text.replace(b"0:0:0:0", b"0:0:%d:0" % device, 1)
    (tmp_path / "deploy.json").write_bytes(text)

    def abs(seen):
        return where(seen)

    output = data = df.FlowData()
    aliased = where.fnode().set_alias("末尾")
    for made in where.fnode(), where.fnode(), node(abs), Last.fnode().run, aliased:
        output = made(output)
    df.init({"ge.experiment.data_flow_deploy_info_path": str(tmp_path / "deploy.json")})
    try:
        assert stream(df.FlowGraph([output]), data, [[]]) == [([[1, 2, 3, 4, 5]], 0)]
    finally:
        df.finalize()
