"""Real servers behind a real nginx, which runs deploy/nginx.conf with only its ports and paths changed."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPSConnection
from shutil import which

import httpx2

from tests.support import meetings
from tests.support.paths import ROOT
from tests.support.servers import build_auth_headers, http, run_serve_command, wait_until

DEPLOY = ROOT / "deploy"
NGINX = which("nginx") or which("nginx", path="/usr/sbin")
TOKEN = "the-servers-token"
START = {"source": "en", "targets": ["en"], "token": TOKEN}


def find_free_ports(count):
    with ExitStack() as sockets:
        return [
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


def copy_deploy_file(name, directory, replacements):
    """Copy deploy/`name` into `directory`, with each key of `replacements` replaced by its value."""
    text = (DEPLOY / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    (directory / name).write_text(text)


class Proxy:
    """An nginx in front of two replicas, which must listen on `ports`."""

    def __init__(self, directory, certificate, key):
        self.directory, self._certificate, self._key = directory, certificate, key
        self._port, *self.ports = find_free_ports(3)
        self.site, self.tls_context = (
            f"https://127.0.0.1:{self._port}",
            meetings.create_tls_context(certificate),
        )
        self.http = httpx2.Client(verify=self.tls_context, trust_env=False, timeout=120)

    @contextmanager
    def run(self):
        """Run nginx for the duration of the block, and yield this proxy."""
        temp_path_kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        replacements = {
            "listen 443": f"listen 127.0.0.1:{self._port}",
            "/etc/nginx/tls/fullchain.pem": str(self._certificate),
            "/etc/nginx/tls/privkey.pem": str(self._key),
            "/run/": f"{self.directory}/",
            "/var/log/nginx/": f"{self.directory}/",
            "http {": "http {"
            + "".join(f"{kind}_temp_path {self.directory}/{kind};" for kind in temp_path_kinds),
        }
        copy_deploy_file("nginx.conf", self.directory, replacements)
        copy_deploy_file(
            "replicas.conf",
            self.directory,
            {f":{8001 + index} ": f":{port} " for index, port in enumerate(self.ports)},
        )
        command = [
            NGINX,
            "-p",
            self.directory,
            "-c",
            self.directory / "nginx.conf",
            "-e",
            "stderr",
            "-g",
            "daemon off;",
        ]
        with subprocess.Popen(command) as nginx, self.http:
            try:
                wait_until(lambda: nginx.poll() is not None or (self.directory / "nginx.pid").exists())
                assert nginx.poll() is None
                yield self
            finally:
                nginx.terminate()

    def create_meeting(self, languages="en"):
        class Meeting(meetings.Meeting):
            http, socket_options = self.http, {"ssl": self.tls_context}

        return Meeting(self.site, languages, TOKEN)

    def open_stream(self, path="/v1/stream", **start):
        return meetings.Client(self.site, path, START | start, ssl=self.tls_context)

    def send_upload_headers(self, size, token=TOKEN):
        """Send the headers of an upload of `size` bytes, but no body, and return the response."""
        with closing(
            HTTPSConnection("127.0.0.1", self._port, timeout=90, context=self.tls_context)
        ) as connection:
            headers = build_auth_headers(token) | {"Content-Length": str(size)}
            connection.request("POST", "/v1/audio/transcriptions", headers=headers)
            return connection.getresponse()

    def read_logs(self):
        return "".join(file.read_text() for file in self.directory.glob("*.log"))


class Replica:
    """An `st serve` process that can be restarted on the same port."""

    def __init__(self, port, *options):
        self.port, self.site, self._options = port, f"http://127.0.0.1:{port}", options
        self.process, self._exit_stack = None, ExitStack()

    def start(self):
        """Start the process, unless it is running."""
        if not self.process or self.process.poll() is not None:
            options = ["--port", self.port, "--model", "tiny", "--threads", 1, *self._options]
            environment = os.environ | {"ST_TOKEN": TOKEN}
            self.process = self._exit_stack.enter_context(run_serve_command(*options, env=environment))

    def stop(self):
        self._exit_stack.close()

    def holds_room(self, meeting):
        """Return whether this replica serves `meeting`. The request acquires a room that is not locked."""
        return http.get(f"{self.site}/v1/room", headers=build_auth_headers(meeting.keys["viewer"])).is_success

    def open_stream(self):
        return meetings.Client(self.site, "/v1/stream", START)

    def get_metric(self, name):
        metrics = http.get(f"{self.site}/metrics", headers=build_auth_headers(TOKEN)).text
        return float(metrics.partition(f"\n{name} ")[2].split()[0])


def start_replicas(replicas):
    with ThreadPoolExecutor() as executor:
        list(executor.map(Replica.start, replicas))
