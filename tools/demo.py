"""Tells the story of a bad deploy, with a real broker on free loopback ports. See `./dev demo`."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from tools.brokers import LOOPBACK, Varve, tied_to_caller, varved_path

_CUSTOMERS = ("north", "south", "east", "west")
_PAUSE_S = 1.5  # For reading, on a terminal.


class Story:
    """Runs `varve` against one broker, and shows what an operator would type and see."""

    def __init__(self, broker: Varve) -> None:
        self._program = str(varved_path().with_name("varve"))
        self._environment = {**os.environ, "VARVE_URL": f"http://{LOOPBACK}:{broker.admin_port}"}
        self._is_watched = sys.stdout.isatty()

    def _show(self, text: str, style: int) -> None:
        print(f"\033[{style}m{text}\033[0m" if self._is_watched else text, flush=True)

    def say(self, text: str) -> None:
        if self._is_watched:
            time.sleep(_PAUSE_S)
        self._show(f"\n# {text}", style=36)

    def type(self, line: str) -> None:
        self._show(f"$ varve {line}", style=1)
        command = [self._program, *shlex.split(line)]
        subprocess.run(command, env=self._environment, stderr=subprocess.STDOUT, check=True)

    def quietly(self, line: str, stdin: str = "") -> str:
        command = [self._program, *shlex.split(line)]
        return subprocess.check_output(command, env=self._environment, input=stdin, text=True)

    def start(self, line: str) -> subprocess.Popen[str]:
        command = tied_to_caller([self._program, *shlex.split(line)])
        return subprocess.Popen(command, env=self._environment, stdout=subprocess.PIPE, text=True)

    def place_orders(self, numbers: Iterable[int], total: str | None = None) -> None:
        lines = []
        for number in numbers:
            order = {"order": number, "total": total or f"{number * 37 % 9000 / 100 + 5:.2f}"}
            lines.append(f"{_CUSTOMERS[number % len(_CUSTOMERS)]}\t{json.dumps(order)}\n")
        self.quietly("topic produce orders -K '\\t'", "".join(lines))


def _await_order(consumer: subprocess.Popen[str], number: int) -> None:
    assert consumer.stdout is not None
    if not any(json.loads(line)["order"] == number for line in consumer.stdout):
        raise SystemExit(f"The consumer ended before order {number}")


def _await_next_second() -> str:
    second = int(time.time()) + 1
    while time.time() < second:
        time.sleep(0.01)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _tell_of_the_deploy(story: Story, consumer: subprocess.Popen[str]) -> None:
    story.place_orders(range(1000))
    _await_order(consumer, 999)
    story.type("topic consume orders --last 2")

    deploy = _await_next_second()
    story.say(f"At {deploy} a deploy goes wrong, and 300 orders get no price.")
    story.place_orders(range(1000, 1300), total="NaN")
    story.type("topic consume orders --last 2")

    story.say("Keep the evidence. A fork copies no data, whatever the topic's size.")
    story.type("topic fork orders orders-incident")
    story.say("Put the topic back as it was before the deploy.")
    story.type(f"topic rewind orders --at {deploy} --yes")

    story.say("The shop is fixed. Offsets are not reused, so the running consumer carries on.")
    story.place_orders(range(1300, 1302))
    _await_order(consumer, 1301)
    story.type("topic consume orders --last 4 --format '%o %v\\n'")


def _tell_of_the_other_mistakes(story: Story) -> None:
    story.say("One record that no consumer can parse would stall them all. Cut it out.")
    story.quietly("topic produce orders --value '<html>502 Bad Gateway</html>'")
    story.place_orders([1302])
    story.type("topic consume orders --last 2 --format '%o %v\\n'")
    story.type("topic cut orders --partition 0 --from 1302 --to 1302 --yes")

    story.say("Someone tidies up, and deletes the wrong topic.")
    story.type("topic delete orders --yes")
    story.type("topic undelete orders")
    story.type("topic consume orders --last 3 --format '%o %v\\n'")


def main() -> int:
    for variable in [each for each in os.environ if each.startswith("VARVE_")]:
        del os.environ[variable]
    settings = {"journal.bytes": 8 << 20, "group.initial.rebalance.delay.ms": 0}
    with (
        tempfile.TemporaryDirectory(prefix="varve-demo-") as folder,
        Varve(Path(folder), settings) as broker,
    ):
        story = Story(broker)
        story.say("A shop writes orders, and billing reads them as they come.")
        story.type("topic create orders")
        with story.start("topic consume orders --group billing --follow") as consumer:
            try:
                _tell_of_the_deploy(story, consumer)
            finally:
                consumer.terminate()
                consumer.communicate()
        _tell_of_the_other_mistakes(story)
        story.say("That broker and its data are now gone. `./dev run` starts one of your own.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
