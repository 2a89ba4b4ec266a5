"""What a real HDFS on loopback will not do on request, from a mock of WebHDFS."""

import json
from contextlib import ExitStack, closing
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.harness.hdfs import write_site
from tests.harness.scripted_http import Reply, ScriptedServer
from tests.harness.store_calls import StoreCalls

CONTENT = "0123456789abcdefghij"
STATUS = {"type": "FILE", "length": len(CONTENT), "modificationTime": 1, "fileId": 7}
URL = "hdfs://127.0.0.1/file"


def failure(name, message=""):
    return Reply(403, json.dumps({"RemoteException": {"exception": name, "message": message}}))


def query(request):
    return dict(parse_qsl(urlsplit(request.path).query))


@pytest.fixture
def mock(processes):
    """mock(answer, ...) gives a store whose name nodes answer so."""
    with ExitStack() as stack:

        def start(*answers, **env):
            servers = [stack.enter_context(closing(ScriptedServer(each))) for each in answers]
            env["MILLRACE_WEBHDFS"] = ",".join(server.url for server in servers)
            return StoreCalls(processes, HADOOP_CONF_DIR=".", **env)

        yield start


def redirect(request):
    return Reply(307, headers={"Location": f"http://{request.headers['Host']}{request.path}&dn=1"})


def test_cut_reads_resume_at_the_active_name_node(mock):
    def active(request):
        asked = query(request)
        if asked["op"] == "GETFILESTATUS":
            return Reply(body=json.dumps({"FileStatus": STATUS}))
        if "dn" not in asked:
            return redirect(request)
        piece = CONTENT[int(asked["offset"]) :][:4]
        return Reply(body=piece, headers={"Content-Length": asked["length"]})

    store = mock(lambda _: None, lambda _: failure("StandbyException"), active)
    store.ok("examine", URL)
    assert store.ok("half", URL) == [CONTENT[10:]]


def test_a_name_node_that_decodes_twice_is_not_trusted_with_a_percent_sign(mock):
    def answer(request):
        found = unquote(unquote(urlsplit(request.path).path)).endswith(("/file b", "/.inodes/7"))
        return Reply(body=json.dumps({"FileStatus": STATUS})) if found else failure("Other")

    store = mock(answer)
    store.ok("examine", f"{URL}%20b")
    assert "'%' is not supported" in store.error("half", f"{URL}%20b")


def test_a_listing_comes_in_batches(mock):
    names = [f"a+{number}" for number in range(5)]

    def answer(request):
        rest = [name for name in names if name > query(request).get("startAfter", "")]
        page = {"FileStatuses": {"FileStatus": [{**STATUS, "pathSuffix": n} for n in rest[:2]]}}
        batch = {"partialListing": page, "remainingEntries": len(rest[2:])}
        return Reply(body=json.dumps({"DirectoryListing": batch}))

    assert [entry.split("|")[0] for entry in mock(answer).ok("list", URL)] == names


def test_a_short_upload_is_removed_and_never_renamed(mock, tmp_path):
    seen = []

    def answer(request):
        seen.append(op := query(request)["op"])
        if op == "CREATE":
            return Reply(201) if "dn" in query(request) else redirect(request)
        return Reply(body=json.dumps({"FileStatus": STATUS}))

    (tmp_path / "local").write_text(CONTENT * 2)
    assert "kept 20 of the 40 bytes" in mock(answer).error("upload", URL, tmp_path / "local")
    assert seen[-1] == "DELETE" and "RENAME" not in seen


class HttpFs:
    """A gateway that renames onto no file. It has /file, and its `trouble` is for one rename."""

    def __init__(self, trouble=None, at=0):
        self.files = {"/file": (1, b"old")}
        self.trouble, self.at, self.renames = trouble, at, 0
        self.permission = None

    def __call__(self, request):
        path, asked = urlsplit(request.path).path.removeprefix("/webhdfs/v1"), query(request)
        if asked["op"] == "CREATE":
            if "dn" not in asked:
                return redirect(request)
            self.files[path], self.permission = (2, request.body), asked["permission"]
            return Reply(201)
        if asked["op"] == "RENAME":
            return self.rename(path, asked["destination"])
        if asked["op"] == "DELETE":
            return Reply(body=json.dumps({"boolean": bool(self.files.pop(path, None))}))
        if path not in self.files:
            return failure("FileNotFoundException")
        time, content = self.files[path]
        status = {"type": "FILE", "length": len(content), "modificationTime": time}
        return Reply(body=json.dumps({"FileStatus": status}))

    def rename(self, path, destination):
        self.renames += 1
        trouble = self.trouble if self.renames == self.at else None
        if trouble == "denied":
            return failure("AccessControlException")
        if done := path in self.files and destination not in self.files:
            self.files[destination] = self.files.pop(path)
        return None if trouble == "lost" else Reply(body=json.dumps({"boolean": done}))


@pytest.mark.parametrize("at", [1, 2, 3])
@pytest.mark.parametrize("trouble", ["lost", "denied"])
def test_httpfs_ends_with_the_new_file_or_the_old_and_nothing_else(mock, tmp_path, trouble, at):
    (tmp_path / "local").write_text("new")
    store = mock(gateway := HttpFs(trouble, at))
    if trouble == "lost":
        store.ok("upload", URL, "local")
    else:
        assert "access denied" in store.error("upload", URL, "local")
    assert gateway.files == {"/file": (2, b"new") if trouble == "lost" else (1, b"old")}


@pytest.mark.parametrize(
    ("umask", "permission"),
    [
        ("", "644"),
        ("077", "600"),
        ("0002", "664"),
        ("u=rwx,g=rx,o=", "640"),
        ("a=rw,o-w", "664"),
        ("098", None),
        ("u", None),
    ],
)
def test_an_upload_keeps_to_hadoops_umask(mock, tmp_path, umask, permission):
    write_site(tmp_path / "core-site.xml", {"fs.permissions.umask-mode": umask})
    store = mock(gateway := HttpFs())
    if permission:
        store.ok("upload", URL, "core-site.xml")
    else:
        assert "umask-mode" in store.error("upload", URL, "core-site.xml")
    assert gateway.permission == permission


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(401, headers={"WWW-Authenticate": "Negotiate"}), "Kerberos, which is not supported"),
        (Reply(200, "<html>"), "set HADOOP_CONF_DIR or MILLRACE_WEBHDFS"),
        (Reply(404, "<html>"), "not WebHDFS's"),
        (failure("DSQuotaExceededException"), "over quota"),
    ],
)
def test_refusals_give_the_cause(mock, reply, cause):
    assert cause in mock(lambda _: reply).error("examine", URL)


def test_a_token_that_the_server_repeats_is_not_shown(mock, tmp_path):
    (tmp_path / "token").write_text("\ufeffSECRET_token-1 \r\n\r\n")
    store = mock(lambda it: failure("InvalidToken", it.path), MILLRACE_HDFS_TOKEN_FILE="token")
    message = store.error("examine", URL)
    assert "has expired" in message and "delegation=*" in message and "SECRET" not in message
