"""A Ray cluster of one node, which listens only on loopback and contacts nothing else."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from st.utils.cache_directory import get_cache_directory

_HEAD_PROGRAM = """
import sys, ray
context = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=80 << 20)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@contextmanager
def start_ray_head():
    """Yield the cluster's address, and the environment variables that a command needs to join it."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # short, as it holds sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # stops Ray's cloud metadata queries
        shared_environment = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": home,
        }
        head_environment = {
            "HOME": home,
            "HF_HOME": HF_HOME,
            "HF_HUB_OFFLINE": "1",
            "ST_CACHE": str(get_cache_directory()),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback, on any system
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", _HEAD_PROGRAM]
        with subprocess.Popen(
            command, cwd=home, env=os.environ | shared_environment | head_environment, **pipes
        ) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address, shared_environment
