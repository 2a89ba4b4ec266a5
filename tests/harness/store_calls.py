"""One long-lived process that calls the stores' operations; see tests/e2e/store_calls.c."""

from tests.harness import installed
from tests.harness.paths import BUILD
from tests.harness.processes import Processes
from tests.harness.waiting import wait_until

DRIVER = BUILD / "tests/e2e/store_calls"
AWKWARD_NAMES = ["a b", "a+b", "100%", "%20", "%2f", "k=v&w", "é日本😀", "q?#", "<'\">", "[x]{y}"]
AWKWARD_NAMES += ["~*(),;:@$!", " a  b ", "a\\b^`", "...", "%2E%2E"]


def build_driver(processes: Processes) -> None:
    if not DRIVER.exists():
        installed.make(processes, f"BUILD={BUILD}", str(DRIVER))


class StoreCalls:
    def __init__(self, processes: Processes, **env: str) -> None:
        self.process = processes.start(DRIVER, env=env)

    def _ask(self, verb: str, url: str, other: object) -> list[str]:
        before = len(self.process.stdout)
        assert self.process.popen.stdin
        self.process.popen.stdin.write(f"{verb}\t{url}\t{other}\n".encode())
        self.process.popen.stdin.flush()

        def answered() -> bool:
            assert self.process.running, self.process
            return self.process.stdout[before:].endswith("\n")

        wait_until(answered, f"{verb} {url}", timeout=90)
        return self.process.stdout[before:-1].split("\t")

    def ok(self, verb: str, url: str, other: object = "") -> list[str]:
        *results, verdict = self._ask(verb, url, other)
        assert verdict == "ok", verdict
        return results

    def error(self, verb: str, url: str, other: object = "") -> str:
        """The message, which must name the URL."""
        verdict = self._ask(verb, url, other)[-1]
        assert verdict.startswith("error ") and url in verdict, verdict
        return verdict
