"""A real S3 server (MinIO) on loopback, and a client that shares no code with Millrace's."""

import base64
import hashlib
import hmac
import http.client
import json
import os
import secrets
import time
from collections.abc import Mapping
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from tests.harness import conda
from tests.harness.processes import Processes
from tests.harness.waiting import wait_until

PREFIX = Path(os.environ.get("MILLRACE_S3_SERVER_DIR", conda.CACHE / "s3"))
KEY_ID = "millrace-test-key"
SECRET = "not/a+real=secret-0123456789"
KMS_KEY = "test-key"


def signature(secret: str, stamp: str, scope: str, canonical_request: list[str]) -> str:
    """Signature Version 4. `scope` is DATE/REGION/SERVICE/aws4_request."""
    digest = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"]:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex()


def texts(xml: bytes, tag: str) -> list[str]:
    return [node.text or "" for node in ElementTree.fromstring(xml).iterfind(f".//{{*}}{tag}")]


class S3Server:
    """server.make_bucket("b"); server.put("b/key", data); run(..., env=server.environment())"""

    def __init__(
        self, processes: Processes, folder: Path, port: int, region: str = "us-east-1"
    ) -> None:
        self.port, self.region = port, region
        self.endpoint = f"http://127.0.0.1:{port}"
        settings = {
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_SITE_REGION": region,
            "MINIO_DOMAIN": "s3.localhost",  # for virtual-host addressing
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(bytes(32)).decode()}",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "HOME": str(folder),
        }
        flags = ["--quiet", f"--address=127.0.0.1:{port}"]
        program = conda.install(PREFIX, "minio-server") / "bin/minio"
        self.process = processes.start(program, "server", *flags, folder / "data", env=settings)
        wait_until(self._ready, "the S3 server", timeout=90, interval=0.1)

    def _ready(self) -> bool:
        assert self.process.running, self.process
        try:
            return bool(self.request("GET", ""))
        except OSError:
            return False

    def environment(self, port: int | None = None) -> dict[str, str]:
        """Leads a program here, or to a proxy on `port`."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": self.region,
        }

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: bytes = b"",
        service: str = "s3",
    ) -> bytes:
        """`path` is BUCKET/KEY. Gives the body, or a HEAD's headers, or raises OSError."""
        target = quote(f"/{path}")
        parameters = urlencode(sorted((query or {}).items()), quote_via=quote)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        host = f"127.0.0.1:{self.port}"
        headers = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": stamp}
        names, lines = ";".join(headers), [f"{name}:{value}" for name, value in headers.items()]
        scope = f"{stamp[:8]}/{self.region}/{service}/aws4_request"
        proof = signature(
            SECRET, stamp, scope, [method, target, parameters, *lines, "", names, digest]
        )
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope},SignedHeaders={names},Signature={proof}"
        )
        if service == "sts":
            headers["content-type"] = "application/x-www-form-urlencoded"
        connection = http.client.HTTPConnection(host, timeout=60)
        try:
            connection.request(method, f"{target}?{parameters}".rstrip("?"), body, headers)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        if reply.status >= 300:
            raise OSError(f"{method} {path}: {reply.status} {content!r}")
        return reply.headers.as_bytes() if method == "HEAD" else content

    def make_bucket(self, bucket: str = "", public: bool = False) -> str:
        """Returns its URL. With no name it gets a new one. Anyone may read a public one."""
        bucket = bucket or f"b{secrets.token_hex(5)}"
        self.request("PUT", bucket)
        if public:
            statement = {
                "Effect": "Allow",
                "Principal": "*",
                "Action": ["s3:GetObject", "s3:ListBucket"],
                "Resource": [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"],
            }
            policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
            self.request("PUT", bucket, {"policy": ""}, policy.encode())
        return f"s3://{bucket}"

    def put(self, path: str, content: bytes) -> str:
        """Here and below, `path` is BUCKET/KEY, with or without s3://. Returns the URL."""
        path = path.removeprefix("s3://")
        self.request("PUT", path, body=content)
        return f"s3://{path}"

    def put_folder(self, path: str, folder: Path) -> str:
        for file in sorted(folder.rglob("*")):
            if file.is_file():
                self.put(f"{path}/{file.relative_to(folder)}", file.read_bytes())
        return f"s3://{path.removeprefix('s3://')}"

    def get(self, path: str) -> bytes:
        return self.request("GET", path.removeprefix("s3://"))

    def headers(self, path: str) -> Message:
        return message_from_bytes(self.request("HEAD", path.removeprefix("s3://")))

    def delete(self, path: str) -> None:
        self.request("DELETE", path.removeprefix("s3://"))

    def keys(self, path: str) -> list[str]:
        """The whole keys that begin as `path` does."""
        bucket, _, prefix = path.removeprefix("s3://").partition("/")
        query, found = {"list-type": "2", "prefix": prefix}, []
        while True:
            page = self.request("GET", bucket, query)
            found += texts(page, "Key")
            if texts(page, "IsTruncated") != ["true"]:
                return found
            query["continuation-token"] = texts(page, "NextContinuationToken")[0]

    def unfinished_uploads(self, bucket: str) -> list[str]:
        return texts(self.request("GET", bucket.removeprefix("s3://"), {"uploads": ""}), "Key")

    def temporary_credentials(self) -> dict[str, str]:
        """A key, its secret and a session token, named as a role's endpoint names them."""
        form = b"Action=AssumeRole&Version=2011-06-15"
        reply = self.request("POST", "", body=form, service="sts")
        found = {
            tag: texts(reply, tag)[0] for tag in ("AccessKeyId", "SecretAccessKey", "Expiration")
        }
        return {**found, "Token": texts(reply, "SessionToken")[0]}
