"""A mock of the Hugging Face hub's download endpoints, on the loopback interface."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LARGE_FILE_SUFFIXES = (".safetensors", ".bin", ".onnx")


class MockHub(ThreadingHTTPServer):
    """Every repository has `files`. A large file pauses halfway until `resume_download` is set."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.commit, self.url = files, "a" * 40, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.downloads = [], []
        self.resume_download, self.reached_halfway = threading.Event(), threading.Event()
        self.resume_download.set()

    def compute_hash(self, name):
        content = self.files[name]
        if name.endswith(LARGE_FILE_SUFFIXES):
            return hashlib.sha256(content).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    server: MockHub

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(path)
        if (file := re.search("/resolve/[^/]+/(.+)", path)) and file[1] in hub.files:
            self._send_file(file[1])
        elif "/tree/" in path:
            sizes = {name: len(content) for name, content in hub.files.items()}
            self._send_json(
                [{"type": "file", "path": n, "size": sizes[n], "oid": hub.compute_hash(n)} for n in sizes]
            )
        elif path.startswith("/api/models/"):
            self._send_json({"id": "a/model", "sha": hub.commit})
        else:
            self.send_error(404)

    do_HEAD = do_GET

    def _send_file(self, name):
        hub, content = self.server, self.server.files[name]
        self._send_headers(content, {"X-Repo-Commit": hub.commit, "ETag": f'"{hub.compute_hash(name)}"'})
        if self.command == "HEAD":
            return
        hub.downloads.append(name)
        with suppress(ConnectionError):
            self.wfile.write(content[: len(content) // 2])
            if name.endswith(LARGE_FILE_SUFFIXES):
                hub.reached_halfway.set()
                hub.resume_download.wait()
            self.wfile.write(content[len(content) // 2 :])

    def _send_json(self, value):
        self._send_headers(content := json.dumps(value).encode(), {})
        self.wfile.write(content)

    def _send_headers(self, content, headers):
        self.send_response(200)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def run_mock_hub(files):
    """Yield a running `MockHub` that serves `files`, which maps each name to its content."""
    with MockHub(files) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        try:
            yield hub
        finally:
            hub.resume_download.set()
            hub.shutdown()
