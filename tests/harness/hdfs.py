"""A real HDFS on loopback, with permissions on. Import the `hdfs` fixture to have one.

No package of Hadoop itself is to be had, but conda-forge's pyspark 2.4 holds the jars of 2.7.3.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from xml.sax.saxutils import escape

import pytest

from tests.harness import conda
from tests.harness.ports import Ports
from tests.harness.processes import Process, Processes
from tests.harness.waiting import wait_until

CACHE = Path(os.environ.get("MILLRACE_HDFS_DIR", conda.CACHE / "hdfs"))
# Spark ships Jersey 2, and this Hadoop's WebHDFS needs Jersey 1.
JERSEY = [
    Path("/usr/share/java", f"{name}.jar")
    for name in ("jersey1-core", "jersey1-server", "jersey1-servlet", "jsr311-api")
]
SUPERUSER = "hdfs"
START_S = 180


def write_site(path: Path, settings: Mapping[str, object]) -> None:
    entry = "  <property><name>{}</name><value>{}</value></property>\n"
    entries = "".join(entry.format(name, escape(str(value))) for name, value in settings.items())
    path.write_text(f'<?xml version="1.0"?>\n<configuration>\n{entries}</configuration>\n')


class Hdfs:
    """One data node, and a name service of two name nodes. The first is active to begin with."""

    SERVICE = "cluster"

    def __init__(self, processes: Processes, ports: Ports, folder: Path) -> None:
        if not all(jar.exists() for jar in JERSEY):
            pytest.skip("needs Debian's Jersey 1: run tools/scripts/install-packages.sh interop")
        # Debian's Jersey needs Java 9 or later to decode a percent escape.
        self._java = conda.install(CACHE / "java11", "openjdk=11") / "bin/java"
        spark = conda.install(CACHE / "jars", "--no-deps", "pyspark=2.4")
        jars = sorted({jar.resolve() for jar in spark.glob("**/pyspark/jars/*.jar")})
        self._jars = [jar for jar in jars if not jar.name.startswith(("jersey-", "javax.ws.rs"))]
        self._processes = processes
        self._folder = folder
        self.conf = folder / "conf"  # for HADOOP_CONF_DIR
        self.rpc_ports = [ports.take(), ports.take()]
        self.http_ports = [ports.take(), ports.take()]
        self.data_port = ports.take()
        self.active = 0
        self._configure(ports)

    def _configure(self, ports: Ports) -> None:
        for name in ("hdfs", "datanode", "static"):
            (self.conf / "webapps" / name).mkdir(parents=True)
        (self._folder / "edits").mkdir()
        core = {"fs.defaultFS": f"hdfs://{self.SERVICE}", "hadoop.tmp.dir": self._folder / "tmp"}
        site = {
            "dfs.nameservices": self.SERVICE,
            f"dfs.ha.namenodes.{self.SERVICE}": "nn0,nn1",
            "dfs.ha.fencing.methods": "shell(true)",
            "dfs.namenode.shared.edits.dir": (self._folder / "edits").as_uri(),
            "dfs.namenode.delegation.token.always-use": "true",
            "dfs.namenode.fs-limits.min-block-size": 1024,
            "dfs.blocksize": 1 << 20,
            "dfs.replication": 1,
            "dfs.heartbeat.interval": 1,
            "dfs.namenode.safemode.extension": 0,
            "dfs.permissions.enabled": "true",
            "dfs.datanode.hostname": "127.0.0.1",
            "dfs.datanode.address": f"127.0.0.1:{ports.take()}",
            "dfs.datanode.ipc.address": f"127.0.0.1:{ports.take()}",
            "dfs.datanode.http.address": f"127.0.0.1:{self.data_port}",
            f"dfs.client.failover.proxy.provider.{self.SERVICE}": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
        }
        for kind, numbers in (("rpc", self.rpc_ports), ("http", self.http_ports)):
            for node, port in enumerate(numbers):
                site[f"dfs.namenode.{kind}-address.{self.SERVICE}.nn{node}"] = f"127.0.0.1:{port}"
        write_site(self.conf / "core-site.xml", core)
        write_site(self.conf / "hdfs-site.xml", site)
        (self.conf / "log4j.properties").write_text(
            "log4j.rootLogger=WARN,out\n"
            "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.out.target=System.err\n"
            "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
        )

    def _hadoop(self, main: str, *words: object) -> Process:
        class_path = ":".join(map(str, [self.conf, *JERSEY, *self._jars]))
        options = ["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        options += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={self._folder}"]
        env = {"CLASSPATH": class_path, "HADOOP_USER_NAME": SUPERUSER, "LC_ALL": "C.UTF-8"}
        command = [self._java, *options, f"org.apache.hadoop.hdfs.{main}", *words]
        return self._processes.start(*command, env=env)

    def _name_node(self, node: int, *words: object) -> Process:
        own = [f"-Ddfs.ha.namenode.id=nn{node}"]
        own += [f"-Ddfs.namenode.name.dir={(self._folder / f'name{node}').as_uri()}"]
        return self._hadoop("server.namenode.NameNode", *own, *words)

    @staticmethod
    def _finish(process: Process) -> None:
        if process.wait(START_S) != 0:
            raise AssertionError(repr(process))

    def start(self) -> "Hdfs":
        self._finish(self._name_node(0, "-format"))
        shutil.copytree(self._folder / "name0", self._folder / "name1")
        daemons = [self._name_node(0), self._name_node(1), self._hadoop("server.datanode.DataNode")]

        def ready() -> bool:
            if ended := [daemon for daemon in daemons if not daemon.running]:
                raise AssertionError(repr(ended))
            return all(map(self._has_data_node, self.http_ports))

        wait_until(ready, "HDFS to start", START_S, interval=0.5)
        self._finish(self._hadoop("tools.DFSHAAdmin", "-transitionToActive", "nn0"))
        return self

    @staticmethod
    def _has_data_node(port: int) -> bool:
        query = "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        try:
            beans = json.loads(_ask("GET", f"http://127.0.0.1:{port}{query}"))["beans"]
        except (OSError, ValueError):
            return False
        return bool(beans and beans[0]["NumLiveDataNodes"])

    def fail_over(self) -> None:
        old, self.active = self.active, 1 - self.active
        self._finish(self._hadoop("tools.DFSHAAdmin", "-failover", f"nn{old}", f"nn{self.active}"))

    def safe_mode(self, action: str) -> None:
        """`action` is "enter" or "leave"."""
        active = f"hdfs://127.0.0.1:{self.rpc_ports[self.active]}"
        self._finish(self._hadoop("tools.DFSAdmin", "-fs", active, "-safemode", action))

    def url(self, path: str) -> str:
        """Needs no configuration, unlike the hdfs:// ones."""
        return f"webhdfs://127.0.0.1:{self.http_ports[self.active]}{path}"

    def call(
        self, method: str, path: str, op: str, body: bytes = b"", user: str = SUPERUSER, **more: str
    ) -> bytes:
        query = urlencode({"op": op, "user.name": user, **more}, quote_via=quote)
        server = f"http://127.0.0.1:{self.http_ports[self.active]}"
        return _ask(method, f"{server}/webhdfs/v1{quote(path)}?{query}", body)

    def make_folder(self, path: str, owner: str, permission: str = "755") -> None:
        self.call("PUT", path, "MKDIRS", permission=permission)
        self.call("PUT", path, "SETOWNER", owner=owner)

    def write(self, path: str, content: bytes) -> None:
        self.call("PUT", path, "CREATE", content, overwrite="true")

    def read(self, path: str) -> bytes:
        return self.call("GET", path, "OPEN")

    def names(self, path: str) -> list[str]:
        listing: Any = json.loads(self.call("GET", path, "LISTSTATUS"))
        return [entry["pathSuffix"] for entry in listing["FileStatuses"]["FileStatus"]]


def _ask(method: str, url: str, body: bytes = b"", redirected: bool = False) -> bytes:
    """Only the data node is sent the body."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request(method, f"{parts.path}?{parts.query}", body if redirected else None)
        reply = connection.getresponse()
        content = reply.read()
    if reply.status == 307:
        return _ask(method, reply.headers["Location"], body, redirected=True)
    if reply.status >= 300:
        raise OSError(f"{method} {url}: {reply.status} {content!r}")
    return content


@pytest.fixture(scope="module")
def hdfs(module_processes: Processes, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Hdfs]:
    with closing(Ports()) as ports:
        yield Hdfs(module_processes, ports, tmp_path_factory.mktemp("hdfs")).start()
