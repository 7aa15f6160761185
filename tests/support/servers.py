"""Servers for the tests, and plain HTTP requests to them."""

import subprocess
import threading
import time
from contextlib import contextmanager

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from streaming.app import create_server
from streaming.runtime.engine_core import EngineCore
from streaming.runtime.in_process import InProcessEngineClient
from streaming.server.context import ServerContext
from streaming.server.listener import bind_socket, get_local_url, start_listening
from tests.support.commands import ST

http = httpx2.Client(trust_env=False, timeout=120)


def run_test_server(system, store=None, admission=None, voices=None, **options):
    """Serve `system` in this process, where a test can patch it. `options` are those of `serve_engine`."""
    return serve_engine(InProcessEngineClient(EngineCore(system, admission, voices)), store, **options)


@contextmanager
def serve_engine(engine, store=None, tls_paths=(), **context_fields):
    """Run a server for the client `engine` on a thread, and yield its base URL."""
    server = create_server(ServerContext(engine, **context_fields), store, *tls_paths)
    start_listening(listener := bind_socket("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        yield get_local_url(listener, "https" if tls_paths else "http")
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def run_serve_command(*options, **popen_options):
    """Run `st serve`, and yield its process, with its first line as `greeting` and its base URL as `site`."""
    defaults = {"--port": 0, "--device": "cpu", "--max-streams": 8}
    command = [ST, "serve", *map(str, options)]
    command += [f"{flag}={value}" for flag, value in defaults.items() if flag not in options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen_options
    ) as server:
        try:
            server.greeting = server.stdout.readline()
            assert server.greeting, server.stderr.read()
            server.site = server.greeting.split()[1].rstrip("/")
            yield server
        finally:
            server.terminate()


def build_websocket_url(site, path):
    return site.replace("http", "ws") + path


def build_auth_headers(token):
    return {"Authorization": f"Bearer {token}"}


def parse_error(response):
    """Return the status, error code and message of `response`."""
    error = response.json()["error"]
    return response.status_code, error["code"], error["message"]


def get_metrics(site):
    """Return each Prometheus sample of `site`, by the tuple of its name and its label values."""
    families = text_string_to_metric_families(http.get(f"{site}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def wait_until(condition, timeout_s=90):
    """Poll `condition` until it returns a true value, and return that."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"condition was still false after timeout_s={timeout_s}."
        time.sleep(0.02)
    return value
