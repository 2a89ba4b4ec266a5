"""Each event is one line, of text or of JSON, whatever a file is called."""

import json
import os
from datetime import datetime

from tests.harness import records
from tests.harness.serve import wait_serving

NAME = b'a"\\\n\x1b[2J\xff\xc2\x9b\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80 '
NAME += "é🌊".encode() + b"\xe2\x82"
SHOWN = 'a"\\' + r"\x0a\x1b[2J\xff\xc2\x9b\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80 é🌊\xe2\x82"


def events(process):
    parsed = [json.loads(line) for line in process.stderr.splitlines()]
    for event in parsed:
        assert list(event) == ["time", "level", "program", "pid", "message"]
        assert datetime.fromisoformat(event["time"]).tzname() == "UTC"
    return parsed


def odd_file(folder):
    payloads = [records.numbered_example(0)]
    return records.write_records(folder / os.fsdecode(NAME), payloads)


def test_a_name_stays_on_its_line_of_text(tier, tmp_path):
    tier.read(odd_file(tmp_path))
    assert f"1 file of {tmp_path}/{SHOWN}\n" in tier.dispatcher.stderr


def test_serve_and_its_daemons_write_json(start, run, free_port, tmp_path):
    port = free_port(2)
    flags = ["--bind=127.0.0.1", f"--port={port}", "--shutdown_port=0", "--data_root=."]
    serve = wait_serving(start("millrace", "serve", "--epochs=3", *flags, "--log_format=json"))
    run("millrace", "read", f"--service=127.0.0.1:{port}", "--images_labels", odd_file(tmp_path))
    assert serve.stop() == 0
    logged = events(serve)
    assert (logged[0]["level"], logged[0]["pid"]) == ("warning", serve.pid)
    assert logged[0]["message"] == "ignoring unknown argument --epochs"
    programs = {event["program"] for event in logged}
    assert programs >= {"millrace serve", "millrace-dispatcher", "millrace-worker"}
    assert any(event["message"].endswith(f"{tmp_path}/{SHOWN}") for event in logged)


def test_the_trainer_writes_json(train):
    assert {event["level"] for event in events(train("--epochs=1", "--log_format=json"))} == {
        "info"
    }
    failed = train("--log_format=json", "--fresh", images="\x01" * 4000, expect=1)
    assert events(failed)[-1]["level"] == "error"
