"""S3's credentials and rarer faults, against mocks on loopback. tests/interop has a real server."""

import re
import ssl
from contextlib import ExitStack, closing
from urllib.parse import parse_qs

import pytest

from tests.harness import aws_identities
from tests.harness.aws_identities import SECRET, TOKEN
from tests.harness.aws_identities import agent_reply as role
from tests.harness.certificates import Authority
from tests.harness.scripted_http import Reply, ScriptedServer
from tests.harness.store_calls import StoreCalls
from tests.harness.waiting import wait_until

URL = "s3://bucket/key"
KEYS = {"AWS_ACCESS_KEY_ID": "ENV", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN}
OBJECT = Reply(206, "x", {"Content-Range": "bytes 0-0/4", "ETag": '"v1"'})


def fault(status, code, message="", **headers):
    body = f'\n <?xml version="1.0"?><Error><Code>{code}</Code><Message>{message}</Message></Error>'
    return Reply(status, body, headers)


def in_turn(*replies):
    """The last is repeated."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def signer(server):
    return aws_identities.signer(server.requests[-1])


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *words: servers.enter_context(closing(ScriptedServer(*words)))


@pytest.fixture
def connect(serve, processes):
    """Gives the mock S3 server and a client of it. No test may leave a secret in the output."""

    def start(answer=lambda _: OBJECT, **env):
        server = serve(answer)
        usual = {"AWS_ENDPOINT_URL": server.url, "MILLRACE_STORAGE_RETRY_SECONDS": "5"}
        return server, StoreCalls(processes, **{**usual, **env})

    yield start
    for process in processes.started:
        assert not re.search("the/secret|the-session", process.stdout + process.stderr)


PROFILES = f"""[default]
aws_access_key_id = DEFAULT
aws_secret_access_key = {SECRET}
; a comment
[ work ]  # another
AWS_ACCESS_KEY_ID=WORK # mine
aws_secret_access_key\t=  "{SECRET}"
aws_session_token = {TOKEN}
"""


@pytest.mark.parametrize(
    "saved",
    [
        PROFILES.encode(),
        PROFILES.replace("\n", " \r\n").rstrip().encode("utf-8-sig"),
        PROFILES.replace(" ", "\xa0").encode("utf-16"),
    ],
    ids=["plain", "notepad", "pasted"],
)
def test_profiles_read_as_people_save_them(connect, tmp_path, saved):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_bytes(saved)
    (tmp_path / ".aws/config").write_text("[profile work]\nregion = eu-north-1\n")
    files = {"AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": "", "HOME": str(tmp_path)}
    server, calls = connect(AWS_PROFILE="work", **files)
    calls.ok("examine", URL)
    assert signer(server) == "WORK"
    assert "/eu-north-1/s3/" in server.requests[0].headers["Authorization"]
    assert server.requests[0].headers["x-amz-security-token"] == TOKEN


@pytest.mark.parametrize(
    ("config", "env", "cause"),
    [
        ("", {"AWS_PROFILE": "typo"}, "profile typo is in neither"),
        (f"[default]\n{TOKEN}\n", {}, "config, line 2"),
        ("[default]\nrequest_payer = me\n", {}, "must be requester"),
        ("", {"AWS_ACCESS_KEY_ID": "A"}, "lack the secret"),
        ("", {**KEYS, "AWS_SESSION_TOKEN": TOKEN + "\r\nA: b"}, "line break"),
    ],
)
def test_wrong_settings_send_nothing(connect, tmp_path, config, env, cause):
    (tmp_path / "config").write_text(config)
    server, calls = connect(AWS_CONFIG_FILE="config", **env)
    assert cause in calls.error("examine", URL)
    assert not server.requests


def test_a_role_is_renewed_in_time_and_outlasts_a_failed_renewal(connect, serve, tmp_path):
    (tmp_path / "token").write_text("pass\r\n")
    agent = serve(in_turn(role("OLD", seconds=7), Reply(500), role("NEW")))
    server, calls = connect(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=agent.url, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="token"
    )
    wait_until(lambda: calls.ok("examine", URL) and signer(server) == "NEW", interval=0.1)
    assert "going on with the old" in calls.process.stderr
    assert [request.headers["Authorization"] for request in agent.requests] == ["pass"] * 3


def test_an_instances_role_is_fetched_again_when_refused(connect, serve):
    keys = in_turn(role("OLD"), role("NEW"))

    def metadata(request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return Reply(body="pass")
        if request.headers["X-aws-ec2-metadata-token"] != "pass":
            return Reply(401)
        name = request.path.removeprefix("/latest/meta-data/iam/security-credentials/")
        return {"": lambda _: Reply(body="mine\n"), "mine": keys}[name](request)

    server, calls = connect(
        in_turn(fault(400, "ExpiredToken"), OBJECT),
        AWS_EC2_METADATA_SERVICE_ENDPOINT=serve(metadata).url,
        AWS_EC2_METADATA_DISABLED="false",
    )
    calls.ok("examine", URL)
    assert signer(server) == "NEW"


def test_a_web_identity_is_exchanged_for_keys(connect, serve, tmp_path):
    (tmp_path / "token").write_text("a.b+c")
    keys = f"<AccessKeyId>WEB</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>"
    result = "AssumeRoleWithWebIdentityResult"
    body = f"<R><{result}><Credentials>{keys}</Credentials></{result}></R>"
    sts = serve(in_turn(Reply(503), Reply(body=body)))
    server, calls = connect(
        AWS_ENDPOINT_URL_STS=sts.url, AWS_WEB_IDENTITY_TOKEN_FILE="token", AWS_ROLE_ARN="arn:r/x"
    )
    calls.ok("examine", URL)
    form = parse_qs(sts.requests[-1].body.decode())
    assert (form["WebIdentityToken"], form["RoleArn"]) == (["a.b+c"], ["arn:r/x"])
    assert signer(server) == "WEB"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (fault(400, "ExpiredToken", f"token {TOKEN}"), "have expired.*from the environment"),
        (fault(403, "AccessDenied", SECRET), "access denied"),
        (fault(404, "NoSuchBucket"), "no such bucket"),
        (
            fault(403, "RequestTimeTooSkewed", Date="Sat, 01 Jan 2000 00:00:00 GMT"),
            r"clock is wrong by \d{9,} s",
        ),
    ],
)
def test_a_refusal_gives_its_cause(connect, reply, cause):
    _, calls = connect(lambda _: reply, **KEYS)
    assert re.search(cause, calls.error("examine", URL))


def test_throttling_passes_and_a_buckets_region_is_remembered(connect):
    moved = fault(301, "PermanentRedirect", **{"x-amz-bucket-region": "ap-south-1"})
    server, calls = connect(in_turn(fault(503, "SlowDown"), None, moved, OBJECT), **KEYS)
    calls.ok("examine", URL)
    calls.ok("examine", URL)
    regions = [request.headers["Authorization"].split("/")[2] for request in server.requests]
    assert regions == ["us-east-1"] * 3 + ["ap-south-1"] * 2


@pytest.mark.parametrize("refusal", [fault(400, "IllegalLocationConstraintException"), Reply(301)])
def test_head_bucket_gives_the_region_that_a_refusal_lacks(connect, refusal):
    found = Reply(400, headers={"x-amz-bucket-region": "af-south-1"})
    server, calls = connect(
        in_turn(refusal, None, refusal, Reply(503), refusal, found, OBJECT), **KEYS
    )
    calls.ok("examine", URL)
    *_, head, last = server.requests
    assert (head.method, head.path) == ("HEAD", "/bucket/")
    assert "/af-south-1/s3/" in last.headers["Authorization"]


def test_a_region_that_cannot_be_found_is_asked_of_the_user(connect):
    refusal = fault(400, "IllegalLocationConstraintException")
    _, calls = connect(in_turn(refusal, Reply(400)), **KEYS)
    assert "name that in AWS_REGION" in calls.error("examine", URL)


def test_a_denial_earns_new_keys_only_once(connect, serve):
    agent = serve(lambda _: role(f"KEY{len(agent.requests)}"))
    _, calls = connect(
        lambda _: fault(403, "AccessDenied"), AWS_CONTAINER_CREDENTIALS_FULL_URI=agent.url
    )
    assert "access denied" in calls.error("remove", URL)
    assert len(agent.requests) == 2


def test_the_payer_is_on_every_request_and_encryption_on_those_that_create(connect, tmp_path):
    def answer(request):
        step = "Initiate" if request.path.endswith("?uploads=") else "Complete"
        root = f"{step}MultipartUploadResult" if request.method == "POST" else "ListBucketResult"
        return Reply(body=f"<{root}><UploadId>u</UploadId></{root}>", headers={"ETag": '"e"'})

    (tmp_path / "small").write_text("x")
    (tmp_path / "large").write_bytes(bytes((16 << 20) + 1))
    settings = {"AWS_SSE_KMS_KEY_ID": "alias/mine", "AWS_SSE_BUCKET_KEY_ENABLED": "true"}
    server, calls = connect(answer, **KEYS, **settings, AWS_REQUEST_PAYER="requester")
    calls.ok("upload", URL, "small")
    calls.ok("upload", URL, "large")
    for verb in ("examine", "list", "remove"):
        calls.ok(verb, URL)
    names = [
        f"x-amz-server-side-encryption{end}"
        for end in ("", "-aws-kms-key-id", "-bucket-key-enabled")
    ]
    sent = [[request.headers[name] for name in names] for request in server.requests]
    assert sent == [["aws:kms", "alias/mine", "true"]] * 2 + [[None] * 3] * 6
    for request in server.requests:
        assert request.headers["x-amz-request-payer"] == "requester"
        signed = re.search("SignedHeaders=(.*?),", request.headers["Authorization"])[1].split(";")
        assert signed == sorted(signed)
        assert {name for name in request.headers if name.startswith("x-amz-")} <= set(signed)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"AWS_SERVER_SIDE_ENCRYPTION": "kms"}, "must be AES256"),
        ({"AWS_SERVER_SIDE_ENCRYPTION": "AES256", "AWS_SSE_KMS_KEY_ID": "k"}, "does not go with"),
        ({"AWS_SSE_KMS_KEY_ID": "k\r\nA: b"}, "stray character"),
        ({"AWS_SSE_CUSTOMER_KEY_BASE64": SECRET}, "not supported"),
    ],
)
def test_nothing_goes_up_without_the_encryption_asked_for(connect, tmp_path, env, cause):
    (tmp_path / "file").write_text("x")
    server, calls = connect(**KEYS, **env)
    assert cause in calls.error("upload", URL, "file")
    assert not server.requests


def page(sizes, *folders):
    entries = [f"<Contents><Key>{key}</Key><Size>{n}</Size></Contents>" for key, n in sizes.items()]
    entries += [f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in folders]
    return Reply(body=f"<ListBucketResult>{''.join(entries)}</ListBucketResult>")


@pytest.mark.parametrize("odd", ["key//", "key/./", "key/../"])
def test_keys_that_no_url_names_are_not_left_out(connect, odd):
    listing = page({"key/a": 1}, odd)
    _, calls = connect(in_turn(listing, page({odd: 0}), listing, page({odd: 0, f"{odd}b": 1})))
    assert calls.ok("list", URL) == ["a|1|0|"]
    assert f"holds keys under s3://bucket/{odd}," in calls.error("list", URL)


def test_an_empty_object_does_not_hide_the_folder_of_its_name(connect):
    _, calls = connect(lambda _: page({"key/a": 0, "key/a-b": 0, "key/c": 0}, "key/a/", "key/b/"))
    assert calls.ok("list", URL) == ["a/", "b/", "a-b|0|0|", "c|0|0|"]
    for below, found in [(page({"key/a": 1}), "/"), (page({}), "|0|0|"), (Reply(403), "|0|0|")]:
        _, calls = connect(in_turn(fault(416, "InvalidRange"), Reply(), below))
        assert calls.ok("examine", URL) == [found]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(206, "cd", {"Content-Range": "bytes 2-3/4", "ETag": '"v2"'}), "replaced"),
        (Reply(200, "abcd", {"ETag": '"v1"'}), "did not send the range"),
    ],
)
def test_a_server_that_ignores_conditions_is_caught(connect, reply, cause):
    _, calls = connect(in_turn(OBJECT, reply), **KEYS)
    calls.ok("examine", URL)
    assert cause in calls.error("half", URL)


def test_a_listing_that_cannot_go_on_is_an_error(connect):
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>a+/=</NextContinuationToken>"
    server, calls = connect(lambda _: Reply(body=f"<ListBucketResult>{more}</ListBucketResult>"))
    assert "cut short" in calls.error("list", URL)
    assert "?continuation-token=a%2B%2F%3D&" in server.requests[1].path


@pytest.mark.parametrize(
    ("endings", "works"),
    [
        ([fault(200, "InternalError"), Reply(body="<CompleteMultipartUploadResult/>")], True),
        ([None, fault(404, "NoSuchUpload")], True),
        ([fault(200, "InvalidPart")], False),
    ],
)
def test_a_multipart_upload_ends_whole_or_is_aborted(connect, tmp_path, endings, works):
    with (tmp_path / "file").open("wb") as file:
        file.truncate((16 << 20) + 1)
    ending, mark = in_turn(*endings), "x-amz-meta-millrace-upload"

    def answer(request):
        if request.path.endswith("?uploads="):
            root = "InitiateMultipartUploadResult"
            return Reply(body=f"<{root}><UploadId>u</UploadId></{root}>")
        if request.method == "POST":
            return ending(request)
        return Reply(headers={"ETag": '"e"', mark: server.requests[0].headers[mark]})

    server, calls = connect(answer, **KEYS)
    if works:
        calls.ok("upload", URL, "file")
    else:
        assert "InvalidPart" in calls.error("upload", URL, "file")
    assert (server.requests[-1].method == "DELETE") != works
    assert all(part.headers["Content-MD5"] for part in server.requests[1:3])
    assert (tmp_path / "file").exists()


def test_a_private_authority_is_trusted_only_where_named(connect, serve, tmp_path):
    Authority(tmp_path).issue("s3", "IP:127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "s3.pem", tmp_path / "s3.key")
    (tmp_path / "config").write_text("[default]\nca_bundle = ca.pem\n")
    env = {**KEYS, "AWS_ENDPOINT_URL": serve(lambda _: OBJECT, tls).url}
    assert "certificate" in connect(**env)[1].error("examine", URL)
    connect(**env, AWS_CA_BUNDLE="ca.pem")[1].ok("examine", URL)
    connect(**env, AWS_CONFIG_FILE="config")[1].ok("examine", URL)

    name_node = serve(
        lambda _: Reply(body='{"FileStatus": {"type": "DIRECTORY", "length": 0}}'), tls
    )
    url = name_node.url.replace("https", "swebhdfs") + "/folder"
    assert "certificate" in connect(AWS_CA_BUNDLE="ca.pem")[1].error("examine", url)
    connect(AWS_CA_BUNDLE="absent.pem", SSL_CERT_FILE="ca.pem")[1].ok("examine", url)
