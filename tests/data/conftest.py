"""A server on loopback, for the tests of transfers and of downloads."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub.constants
import pytest

from dgflow.data.fetch import transfer


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files` by the end of their path, after acting out `server.faults` in turn."""

    def do_HEAD(self):
        """As the Hub answers its client."""
        body = self.server.files.get(self.path.rpartition("/")[2], b"")
        about = {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": "0" * 40}
        self.reply(200 if body else 404, body, about, sent=0)

    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers.get("Range"))
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(self.path.partition("?")[0].rpartition("/")[2])
        if isinstance(fault, int) or body is None:
            return self.reply(fault or 404, b"", {"Retry-After": "7"})
        if fault in ("page", "disguised page"):
            kind = "text/html" if fault == "page" else "application/zip"
            return self.reply(200, b"<!DOCTYPE html><p>Quota exceeded", {"Content-Type": kind})
        start = 0 if fault == "ignore range" else int((server.ranges[-1] or "bytes=0-")[6:-1])
        body = body[::-1] if fault == "wrong bytes" else body
        status = 416 if start >= len(body) else 206 if start else 200
        sent = {"cut": (len(body) - start) // 2, "no byte": 0, "stall": 0}.get(fault)
        self.reply(status, body[start:], {}, sent)
        return server.released.wait(30) if fault == "stall" else None

    def reply(self, status, body, headers, sent=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:sent])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(project, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files = {}
        served.faults = []
        served.ranges = []
        served.pauses = []
        served.url = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setattr(transfer, "sleep", served.pauses.append)
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", served.url)
        template = served.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        served.released = threading.Event()
        yield served
        served.released.set()
        served.shutdown()
