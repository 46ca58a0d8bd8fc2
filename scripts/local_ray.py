"""A Ray cluster on loopback that contacts nothing else, for tests and benchmarks.

Import this before ray, which reads some of these variables as it loads.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this makes Ray's address 127.0.0.1. Otherwise it asks for the way to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # At their default priority, workers starve while a compiler or a linter runs.
    "RAY_worker_niceness": "0",
}


@contextlib.contextmanager
def cluster(
    nodes: Sequence[Mapping[str, Any]], environment: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Starts nodes with these options, in a directory of their own, and connects to the first."""
    import ray
    from ray.cluster_utils import Cluster

    import headrace

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("ray was imported before local_ray, and would not keep to loopback")
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray"))
        # This process asks the clouds' metadata addresses where it runs, even with usage statistics
        # and the dashboard off. Ray Data does not need it.
        stack.enter_context(mock.patch.object(ray._private.node.Node, "start_api_server"))
        package = Path(headrace.__file__).resolve().parents[1]
        variables = {"HOME": home, "RAY_TMPDIR": home, "PYTHONPATH": str(package)}
        stack.enter_context(mock.patch.dict(os.environ, {**variables, **(environment or {})}))
        local = Cluster()
        stack.callback(local.shutdown)
        with contextlib.chdir(home):
            for node in nodes:
                local.add_node(
                    # Ray would ask a metadata address about a TPU, too.
                    **{**node, "resources": {"TPU": 0, **node.get("resources", {})}},
                    node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    no_monitor=True,
                )
        stack.callback(ray.shutdown)
        ray.init(local.address, log_to_driver=False, logging_level="error")
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        yield
