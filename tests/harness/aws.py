"""Keeps every test process away from AWS, and from the developer's own credentials."""

import os

OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    # Refused before any socket is opened, so a test that forgets its server goes nowhere.
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": "tests-have-no-default-endpoint",
    "AWS_ENDPOINT_URL": "tests-have-no-default-endpoint",
}


def isolate() -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(OFFLINE)
