import json
import threading

import pytest

import paddle_ext.dataflow as df


@pytest.fixture(scope="package")
def cluster():
    import dask
    from distributed import Client, LocalCluster

    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": None,
        "processes": True,
    }
    with (
        # This long after a death, Dask drops the worker if it is absent, even by a later death.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "dask"])
def client(request):
    return request.getfixturevalue("cluster") if request.param == "dask" else None


@pytest.fixture
def new_event(client):
    """Makes events that a test shares with its nodes, wherever they run."""
    if client is None:
        return threading.Event
    from distributed import Event

    return lambda: Event(client=client)


@pytest.fixture
def deploy(tmp_path, client, monkeypatch):
    """Starts a session on each engine. Call it with node=devices to write the deploy file."""
    path = tmp_path / "deploy.json"
    monkeypatch.setattr("paddle_ext.dataflow._run.session._SECONDS_TO_FINISH", 10**6)

    def write(**devices):
        entries = [{"flow_node_list": [k], "logic_device_list": v} for k, v in devices.items()]
        path.write_text(json.dumps({"batch_deploy_info": entries}))
        return path

    df.finalize()  # which restarts the numbering of CANN's node names
    df.init(
        {"ge.exec.deviceId": "0", "ge.experiment.data_flow_deploy_info_path": str(write())},
        client=client,
    )
    yield write
    df.finalize()
