"""An HTTP server on the loopback interface that serves a folder, and misbehaves on request."""

import hashlib
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Server(ThreadingHTTPServer):
    """Serves `root`. Each request takes the next of `faults`: a status, ("cut", bytes) or ("wait", time).

    Folders with a HEAD file or a .git folder are served as git repositories, by git itself.
    """

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = Path(root)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []
        self.ranges = True

    def put(self, name, data):
        """Serve `data` as `name`; return its URL and sha256."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return f"{self.url}/{name}", hashlib.sha256(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        fault = self.server.faults.pop(0) if self.server.faults else None
        address = urlsplit(self.path)
        path = self.server.root / unquote(address.path).lstrip("/")
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault and fault[0] == "wait":
            self.send_response(429)
            self.send_header("Retry-After", fault[1])
            self.end_headers()
        elif "git-upload-pack" in self.path:
            self._git(address)
        elif path.is_file():
            self._file(path.read_bytes(), fault[1] if fault else None)
        else:
            self.send_error(404)

    do_POST = do_GET

    def _file(self, data, cut):
        tag = f'"{hashlib.sha256(data).hexdigest()}"'
        wanted = self.headers.get("Range") if self.server.ranges else None
        if self.headers.get("If-Range", tag) != tag:
            wanted = None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        if wanted and start >= len(data):
            self.send_error(416)
            return
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(data) - start))
        self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(data[start:][:cut])

    def _git(self, address):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.run(
            ["git", "http-backend"], input=body, env=env, capture_output=True, check=False
        ).stdout
        self.send_response(404 if reply.startswith(b"Status: 404") else 200)
        self.flush_headers()
        self.wfile.write(reply)


@contextmanager
def serve(root):
    """Run a `Server` over `root` for the length of a `with` block."""
    Path(root).mkdir(parents=True, exist_ok=True)
    with Server(root) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
