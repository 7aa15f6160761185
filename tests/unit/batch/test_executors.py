from types import SimpleNamespace

from st.batch.executors.local import LocalExecutor
from st.batch.executors.placement import choose_device, plan_placements
from st.pipeline.config import SystemConfig


def build_node(name, is_alive=True, **resources):
    return {"NodeID": name, "NodeManagerHostname": name, "Alive": is_alive, "Resources": resources}


NODES = [
    build_node("head"),
    build_node("small", CPU=4.0),
    build_node("big", CPU=40.0, GPU=2.0),
    build_node("dead", is_alive=False, CPU=8.0),
]


def test_local_executor_reads_only_twice_its_concurrency_ahead():
    worker, items = SimpleNamespace(max_concurrency=2, description=None), iter(range(1000))
    executor = LocalExecutor(SystemConfig(device="cpu"), lambda _: worker)
    item, result = next(executor.map(lambda _worker, item, _on_progress: 2 * item, items, print))
    assert (result, next(items)) == (2 * item, 4)


def test_nodes_are_divided_by_their_gpus_or_cores():
    def list_core_counts(device, threads=None):
        return [(each.host, each.core_count) for each in plan_placements(NODES, device, threads)]

    assert list_core_counts("cpu") == [("small", 4), *[("big", 13)] * 3]
    assert list_core_counts("cpu", 16) == [("big", 16)] * 2
    assert list_core_counts("cuda") == [("big", 20)] * 2


def test_gpus_are_chosen_unless_the_precision_is_int8():
    configs = (SystemConfig(), SystemConfig(precision="int8"))
    assert [choose_device(NODES, config) for config in configs] == ["cuda", "cpu"]
