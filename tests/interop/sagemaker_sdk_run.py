"""Runs a program that uses SageMaker's SDK, and prints the training job that it asks for.

botocore checks and serializes each call as usual. It is then answered here, and never sent.
"""

import json
import sys
from types import SimpleNamespace
from typing import Any

from botocore import handlers  # type: ignore[import-not-found]

ACCOUNT = "123456789012"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/training"
TRUST = {"Effect": "Allow", "Principal": {"Service": "sagemaker.amazonaws.com"}}
ANSWERS = {
    "GetCallerIdentity": {"Account": ACCOUNT, "Arn": ROLE},
    "GetRole": {
        "Role": {
            "Arn": ROLE,
            "AssumeRolePolicyDocument": json.dumps(
                {"Statement": [TRUST | {"Action": "sts:AssumeRole"}]}
            ),
        }
    },
    "ListBuckets": {"Buckets": []},
    "SimulatePrincipalPolicy": {"EvaluationResults": []},
}


def answer(model: Any, params: dict[str, Any], **_: object) -> tuple[object, object]:
    if model.name == "CreateTrainingJob":
        print(params["body"].decode())
        raise SystemExit
    return SimpleNamespace(status_code=200), ANSWERS.get(model.name, {})


handlers.BUILTIN_HANDLERS.append(("before-call", answer))
exec(sys.argv[1], {"image": f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/millrace", "role": ROLE})
