"""A bucket in memory that speaks just enough S3, and fails on request. It checks no signature."""

import hashlib
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

CODES = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}
Reply = tuple[int, bytes, dict[str, str]]


def _etag(content: bytes) -> str:
    return f'"{hashlib.md5(content).hexdigest()}"'


def _refusal(status: int, code: str) -> Reply:
    return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode(), {}


class MemoryBucket:
    """s3://bucket. `fault(method, key)` may give a status to answer with."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.changes: list[tuple[str, bool]] = []  # each key, and whether it then existed
        self.fault: Callable[[str, str], int | None] = lambda _method, _key: None
        self._lock = threading.Lock()
        bucket = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with bucket._lock:
                    status, content, headers = bucket._answer(self.command, self.path, body)
                if status == 200 and (wanted := self.headers.get("Range")):
                    first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                    headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
                    status, content = 206, content[first : last + 1]
                self.send_response(status)
                for name, value in {**headers, "Content-Length": str(len(content))}.items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(content)

            do_HEAD = do_PUT = do_DELETE = do_GET  # noqa: N815

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
        }

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def names(self, folder: str) -> list[str]:
        with self._lock:
            keys = sorted(self.files)
        return [key.removeprefix(f"{folder}/") for key in keys if key.startswith(f"{folder}/")]

    def _answer(self, method: str, target: str, body: bytes) -> Reply:
        parts = urlsplit(target)
        name, _, key = unquote(parts.path)[1:].partition("/")
        if name != "bucket":
            return _refusal(404, "NoSuchBucket")
        if status := self.fault(method, key):
            return _refusal(status, CODES[status])
        if not key:
            return 200, self._listing(dict(parse_qsl(parts.query)).get("prefix", "")), {}
        if method in ("PUT", "DELETE"):
            self.changes.append((key, method == "PUT"))
            self.files.pop(key, None)
            if method == "DELETE":
                return 204, b"", {}
            self.files[key] = body
            return 200, b"", {"ETag": _etag(body)}
        if key not in self.files:
            return _refusal(404, CODES[404])
        content = self.files[key]
        modified = "Wed, 01 Jan 2025 00:00:00 GMT"
        return 200, content, {"ETag": _etag(content), "Last-Modified": modified}

    def _listing(self, prefix: str) -> bytes:
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(content)}</Size><ETag>{_etag(content)}</ETag>"
            "<LastModified>2025-01-01T00:00:00.000Z</LastModified></Contents>"
            for key, content in sorted(self.files.items())
            if key.startswith(prefix)
        )
        page = f"<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>"
        return page.encode()
