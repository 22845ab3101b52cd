"""perftest between two lab guests: the independent measure of a link."""

from lab import Node, Process

# A shaped link queues for longer than the usual ACK timeout, and retransmissions would lower the
# figure.
FOR_SLOW_LINKS = "-u 20 -t 8"
FIRST_PORT = 18515


def start_perftest(client: Node, server: Node, command: str, rail: int = 0,
                   port: int = FIRST_PORT) -> Process:
    """Starts both sides of, say, "ib_write_bw -D 4" and returns the client."""

    def invocation(node: Node) -> str:
        gid = "0000:" * 5 + "ffff:{:02x}{:02x}:{:02x}{:02x}".format(
            *map(int, node.address(rail).split(".")))
        gids = f"/sys/class/infiniband/rxe{rail}/ports/1/gids"
        return (f"index=$(grep -l {gid} {gids}/?)\n"
                f"exec {command} -F -d rxe{rail} -x ${{index##*/}} -p {port}")

    listener = server.spawn(invocation(server))
    server.run(f"until grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do\n"
               f"kill -0 {listener.pid}; sleep 0.1; done")
    return client.spawn(f"{invocation(client)} {server.name}")


def result_row(client: Process) -> list[float]:
    """Waits for perftest's client and returns the figures under its `#bytes` heading."""
    status, output = client.wait(), client.output()
    assert status == 0, output
    rows = [line.split() for line in output.split("#bytes")[1].splitlines()[1:]]
    return [float(figure) for figure in next(row for row in rows if row and row[0].isdigit())]


def bits_per_s(client: Process) -> float:
    """The average bandwidth. perftest's "MB/sec" is binary."""
    return result_row(client)[3] * 2**20 * 8


def median_ns(client: Process) -> float:
    return result_row(client)[4] * 1000
