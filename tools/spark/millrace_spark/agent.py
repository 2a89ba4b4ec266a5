"""What mpirun uses in place of ssh: `agent PEERS_FILE HOST COMMAND...`, and its server."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping

from . import children, say
from .channel import Channel, connect

UNREACHABLE = 255  # as ssh's


def run_for_peer(environment: Mapping[str, str], peer: Channel) -> None:
    if request := next(iter(peer), None):
        with children.start(["/bin/sh", "-c", request["command"]], environment) as command:
            assert command.stdout
            peer.send_lines(command.stdout)
        peer.send(status=command.returncode)


def main(peers_file: str, host: str, *words: str) -> int:
    with open(peers_file) as file:
        peers = json.load(file)
    try:
        address, port = peers["agents"][host]
        node = connect((address, port), peers["secret"])
    except (KeyError, OSError) as cause:
        say(f"error: cannot reach {host}: {cause}")
        return UNREACHABLE
    node.send(command=" ".join(words))
    for message in node:
        if "status" in message:
            return int(message["status"])
        print(message["line"], end="", file=sys.stderr, flush=True)
    say(f"error: lost {host}")
    return UNREACHABLE


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
