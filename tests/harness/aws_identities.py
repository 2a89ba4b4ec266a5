"""AWS's sources of credentials on one loopback server, and who each set-up makes a process.

A key's ID tells its story: "b.by.a.by.env" is role b, assumed by role a, which the environment's
keys assumed. tests/e2e holds Millrace to these answers, and tests/interop holds botocore to them.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

from tests.harness.scripted_http import Reply, Request, ScriptedServer

SECRET, TOKEN = "the/secret+key=0123", "the-session-token-0123"
ROLES = "/latest/meta-data/iam/security-credentials/"


def signer(request: Request) -> str:
    found = re.search("Credential=(.*?)/", request.headers["Authorization"] or "")
    return found[1] if found else "anonymous"


def expiry(seconds: int = 3600) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


def agent_reply(key_id: str, seconds: int = 3600) -> Reply:
    keys = {"AccessKeyId": key_id, "SecretAccessKey": SECRET, "Token": TOKEN}
    return Reply(body=json.dumps({**keys, "Expiration": expiry(seconds)}))


def arn(name: str) -> str:
    return f"arn:aws:iam::123456789012:role/{name}"


def keys(key_id: str) -> str:
    return f"aws_access_key_id = {key_id}\naws_secret_access_key = {SECRET}\n"


def role(profile: str, *lines: str) -> str:
    """A section of `config` whose role has the profile's name."""
    head = "[default]" if profile == "default" else f"[profile {profile}]"
    return "\n".join([head, f"role_arn = {arn(profile)}", *lines, ""])


@dataclass
class Setup:
    """The instance has a role, so a source that is wrongly passed over shows as `instance`."""

    expected: str  # a key's ID, or "!" and a part of the error
    config: str = ""
    credentials: str = ""
    boto: str = ""
    env: dict[str, str] = field(default_factory=dict)
    token_code: int | None = 200  # of IMDSv2's first call; None for no reply
    v1_code: int = 200


class Identities(ScriptedServer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(self._answer)
        self._setup = setup
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        super().close()

    def environment(self, folder: Path) -> dict[str, str]:
        """Writes the set-up's files. Every address in the result is this server's."""
        setup = self._setup
        files = {"config": setup.config, "credentials": setup.credentials, "boto": setup.boto}
        for name, text in {**files, "token": "pod-token"}.items():
            (folder / name).write_text(text)
        return {
            "AWS_CONFIG_FILE": str(folder / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
            "BOTO_CONFIG": str(folder / "boto"),
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "AWS_EC2_METADATA_DISABLED": "false",
            "AWS_METADATA_SERVICE_TIMEOUT": "30" if setup.token_code else "2",
            "no_proxy": "*",
            **{name: value.format(server=self.url) for name, value in setup.env.items()},
        }

    def _answer(self, request: Request) -> Reply | None:
        if request.method == "POST":
            return self._sts(request)
        if request.path == "/container":
            return agent_reply("container")
        if request.path == "/latest/api/token":
            if self._setup.token_code:
                return Reply(self._setup.token_code, "pass")
            self._closed.wait()
            return None
        if request.path.startswith(ROLES):
            return self._instance(request)
        if "/public/" in request.path or signer(request) != "anonymous":
            return Reply(206, "x", {"Content-Range": "bytes 0-0/4", "ETag": '"v1"'})
        return Reply(403)

    def _instance(self, request: Request) -> Reply:
        is_v2 = request.headers["X-aws-ec2-metadata-token"] == "pass"
        if not is_v2 and self._setup.v1_code != 200:
            return Reply(self._setup.v1_code)
        if request.path == ROLES:
            return Reply(body="mine")
        return agent_reply("instance" if is_v2 else "instance-v1")

    @staticmethod
    def _sts(request: Request) -> Reply:
        form = dict(parse_qsl(request.body.decode()))
        name, action = form["RoleArn"].rpartition("/")[2], form["Action"]
        if name == "denied":
            error = "<Error><Code>AccessDenied</Code></Error>"
            return Reply(403, f"<ErrorResponse>{error}</ErrorResponse>")
        caller = form.get("WebIdentityToken") or signer(request)
        asked = [form[key] for key in ("ExternalId", "DurationSeconds") if key in form]
        parts = {
            "AccessKeyId": ".".join([name, *asked, "by", caller]),
            "SecretAccessKey": SECRET,
            "SessionToken": TOKEN,
            "Expiration": expiry(),
        }
        inner = "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts.items())
        result = f"<{action}Result><Credentials>{inner}</Credentials></{action}Result>"
        return Reply(body=f"<{action}Response>{result}</{action}Response>")


ENV = {"AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": SECRET}
POD = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": arn("pod")}
CONTAINER = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{server}/container"}
BASE = "[base]\n" + keys("base")
FROM_BASE = role("default", "source_profile = base")
OWN = "[default]\n" + keys("own")

SETUPS = {
    "environment before a role": Setup("env", FROM_BASE, BASE, env=ENV),
    "role before the pod's": Setup("default.by.base", FROM_BASE, BASE, env=POD),
    "pod before keys": Setup("pod.by.pod-token", credentials=OWN, env=POD),
    "credentials before config": Setup("own", "[default]\n" + keys("config"), OWN, env=CONTAINER),
    "keys before a process": Setup("own", "[default]\ncredential_process = false\n", OWN),
    "config before boto": Setup("own", OWN, boto="[Credentials]\n" + keys("boto")),
    "boto before a container": Setup("boto", boto="[Credentials]\n" + keys("boto"), env=CONTAINER),
    "boto for another cloud": Setup("instance", boto="[Credentials]\ngs_access_key_id = x\n"),
    "container before the instance": Setup("container", env=CONTAINER),
    "a chain of roles": Setup(
        "b.partner.900.by.a.by.base",
        role("a", "source_profile = base")
        + role("b", "source_profile = a", "external_id = partner", "duration_seconds = 900"),
        BASE,
        env={"AWS_PROFILE": "b"},
    ),
    "its own source": Setup("default.by.own", role("default", "source_profile = default"), OWN),
    "a source's keys before its role": Setup(
        "default.by.base", FROM_BASE + role("base", "source_profile = default"), BASE
    ),
    "a profile's web identity": Setup(
        "default.by.pod-token", role("default", "web_identity_token_file = token")
    ),
    "a source's web identity, not the pod's": Setup(
        "default.by.base.by.pod-token",
        FROM_BASE + role("base", "web_identity_token_file = token"),
        env=POD,
    ),
    "role from the container": Setup(
        "default.by.container", role("default", "credential_source = EcsContainer"), env=CONTAINER
    ),
    "role from the instance": Setup(
        "default.by.instance", role("default", "credential_source = Ec2InstanceMetadata")
    ),
    "role from no environment": Setup(
        "!Environment has no credentials", role("default", "credential_source = Environment")
    ),
    "role from no container": Setup(
        "!EcsContainer has no credentials", role("default", "credential_source = EcsContainer")
    ),
    "role from a typo": Setup("!must be Environment", role("default", "credential_source = Ec2")),
    "role from nothing": Setup("!needs exactly one of", role("default"), env=POD),
    "role from two": Setup(
        "!needs exactly one of", FROM_BASE + "credential_source = Environment\n", BASE
    ),
    "a missing source": Setup("!profile base is in neither", FROM_BASE),
    "an empty source": Setup("!base has no credentials", FROM_BASE + "[profile base]\n", env=POD),
    "a loop": Setup("!in a loop", FROM_BASE + role("base", "source_profile = default")),
    "a role denied": Setup(
        "!role/denied: it answered HTTP 403 AccessDenied",
        role("denied", "source_profile = base"),
        BASE,
        env={"AWS_PROFILE": "denied"},
    ),
    "a token with no role": Setup(
        "!needs AWS_ROLE_ARN", env={"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}
    ),
    "IMDSv2": Setup("instance", v1_code=401),
    **{
        f"IMDSv1 after {code or 'silence'}": Setup("instance-v1", token_code=code)
        for code in (403, 404, 405, None)
    },
    "IMDSv1 turned off here": Setup(
        "!IMDSv1 is turned off", env={"AWS_EC2_METADATA_V1_DISABLED": "true"}, token_code=403
    ),
    "IMDSv1 turned off there": Setup("!hop limit of 2", token_code=403, v1_code=401),
}

# botocore can use these, so it is not asked about them.
UNSUPPORTED = {
    "sso": Setup("!uses sso_session", "[default]\nsso_session = x\n", OWN),
    "sso in part": Setup("!uses sso_role_name", "[default]\nsso_role_name = x\n"),
    "sso as a source": Setup("!uses sso_start_url", FROM_BASE + "[profile base]\nsso_start_url=x"),
    "login": Setup("!uses login_session", "[default]\nlogin_session = x\n"),
    "process": Setup("!uses credential_process", OWN + "credential_process = x\n"),
    "mfa": Setup("!uses mfa_serial", FROM_BASE + "mfa_serial = x\n", BASE),
    "ec2 tools": Setup("!AWS_CREDENTIAL_FILE is set", env={"AWS_CREDENTIAL_FILE": "x"}),
}
