"""Answers one question as botocore would, in JSON. It runs in .venv-botocore, on loopback only."""

import json
import os
import sys
from typing import Any

import botocore.session
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError


class Built(Exception):
    """Ends a call before anything is sent."""


def stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        sys.exit(f"botocore was about to reach {arguments[0]}")


def identity(_: object) -> str:
    try:
        found = botocore.session.Session().get_credentials()
        return str(found.get_frozen_credentials().access_key) if found else "!none"
    except (BotoCoreError, ClientError) as error:
        return f"!{error}"


def regions(_: object) -> list[str]:
    loader = botocore.session.Session().get_component("data_loader")
    partitions = loader.load_data("partitions")["partitions"]
    return [name for each in partitions for name in each["regions"] if "global" not in name]


def endpoints(question: dict[str, Any]) -> list[list[str]]:
    """For each environment, the URL of each bucket and then that of STS."""

    def stop(request: AWSRequest, **_: object) -> None:
        raise Built(request.url.rstrip("/"))

    def url(service: str, operation: str, **parameters: str) -> str:
        try:
            client = session.create_client(service, os.environ["AWS_REGION"])
            client.meta.events.register_first("request-created", stop)
            getattr(client, operation)(**parameters)
        except Built as built:
            return str(built)
        except BotoCoreError:
            return "refused"
        raise AssertionError("a request was sent")

    session, answers = botocore.session.Session(), []
    session.set_credentials("id", "secret")
    for environment in question["environments"]:
        os.environ.update(environment)
        buckets = [url("s3", "head_bucket", Bucket=name) for name in question["buckets"]]
        answers.append([*buckets, url("sts", "get_caller_identity")])
    return answers


def signature(seen: dict[str, Any]) -> str:
    """Over every header of a request that botocore would sign."""
    _, _, region, service, _ = seen["headers"].pop("Authorization").split(",")[0].split("/")
    headers = {name.lower(): value for name, value in seen["headers"].items()}
    for added_by_libcurl in ("accept", "content-length"):
        headers.pop(added_by_libcurl, None)
    request = AWSRequest(seen["method"], seen["url"], headers)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = S3SigV4Auth(Credentials("id", seen["secret"]), service, region)
    return str(
        auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    )


def signatures(requests: list[dict[str, Any]]) -> list[str]:
    return [signature(seen) for seen in requests]


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    answer = {each.__name__: each for each in (identity, regions, endpoints, signatures)}
    with open(sys.argv[2]) as file:
        print(json.dumps(answer[sys.argv[1]](json.load(file))))
