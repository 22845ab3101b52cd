"""The lab by hand. Tests use a standing lab when there is one, which saves them the boot."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable

from .cluster import STATE, Lab, standing_lab, standing_nodes, take_turn
from .errors import LabError, say
from .node import Node
from .qemu import MAX_NODES

LINK_ACTIONS = ["rate", "delay", "loss", "drop-roce", "drop-large", "cut", "clear", "down", "up",
                "remove-device", "add-device"]


def keep(count: int, ready: int) -> None:
    """Owns the guests until SIGTERM. Writes a byte to `ready` once they are up."""
    os.setsid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with Lab() as lab:
        if not standing_lab():
            lab.nodes(count)
            lab.stand()
            with open(os.devnull, "r+") as null:
                for descriptor in (0, 1, 2):
                    os.dup2(null.fileno(), descriptor)
            os.write(ready, b"1")
            signal.pause()


def up(arguments: argparse.Namespace) -> int:
    if not standing_lab():
        reader, writer = os.pipe()
        keeper = os.fork()
        if keeper == 0:
            keep(arguments.count, writer)
            return 0
        os.close(writer)
        try:
            os.read(reader, 1)
        except KeyboardInterrupt:
            os.kill(keeper, signal.SIGTERM)
            raise
    for node in running_nodes().values():
        say(f"{node.name} is up; its port 14791 is 127.0.0.1:{node.api_port}")
    say(f"consoles are in {STATE}; `./dev lab down` ends it")
    return 0


def down(_: argparse.Namespace) -> int:
    turn = take_turn()
    record = standing_lab()
    if record:
        os.kill(record["pid"], signal.SIGTERM)
        while standing_lab():
            time.sleep(0.1)
    os.close(turn)
    return 0


def running_nodes() -> dict[int, Node]:
    record = standing_lab()
    if not record:
        raise LabError("no lab is standing; `./dev lab up` starts one")
    return standing_nodes(record)


def find_node(number: int) -> Node:
    nodes = running_nodes()
    if number not in nodes:
        raise LabError(f"node{number} is not up")
    return nodes[number]


def on(arguments: argparse.Namespace) -> int:
    status, output = find_node(arguments.node).try_run(" ".join(arguments.command), timeout=3600)
    print(output, end="")
    return status


def link(arguments: argparse.Namespace) -> int:
    node = find_node(arguments.node)
    target = node.management if arguments.rail == "management" else node.link(int(arguments.rail))
    if arguments.action in ("rate", "delay", "loss"):
        if not arguments.value:
            raise LabError(f"{arguments.action} needs a value, such as 16mbit, 25ms or 5%")
        target.shape(**{arguments.action: arguments.value})
    else:
        getattr(target, arguments.action.replace("-", "_"))()
    return 0


def reset(_: argparse.Namespace) -> int:
    running_nodes()
    with Lab():
        return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev lab", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(handler: Callable[[argparse.Namespace], int], text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(handler.__name__, help=text)
        command.set_defaults(handler=handler)
        return command

    add(up, "boot guests and leave them standing").add_argument(
        "count", type=int, nargs="?", default=2, choices=range(1, MAX_NODES + 1))
    command = add(on, "run a shell command in a guest")
    command.add_argument("node", type=int)
    command.add_argument("command", nargs=argparse.REMAINDER)
    command = add(link, "change what a guest sends on a network")
    command.add_argument("node", type=int)
    command.add_argument("rail", choices=["0", "1", "management"])
    command.add_argument("action", choices=LINK_ACTIONS)
    command.add_argument("value", nargs="?")
    add(reset, "restore the networks, and forget cached copies of this machine's files")
    add(down, "end the standing lab")
    return parser.parse_args()


if __name__ == "__main__":
    try:
        parsed = parse_arguments()
        sys.exit(parsed.handler(parsed))
    except LabError as error:
        sys.exit(f"lab: {error}")
