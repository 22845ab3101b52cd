"""Command lines like those of health checks and vendors' guides, through Debian's perftest and
through our links, both halves. They are cut down to what Soft-RoCE does in seconds, and lack the
GPU flags, which Debian's perftest does not have."""

import re
import signal
from dataclasses import dataclass

import pytest

from harness import CLIENT, TOKEN, wait_until

LINKS = "/run/perftest-links"
JSON_FILE = "/run/result.json"
RULE = "-" * 87

# Figures are compared where the link sets them: by its rate, or by its delay.
SHAPES = {"rate": dict(rate="8mbit"), "delay": dict(delay="100ms"), "plain": None}
SLOW = "-u 20 -t 8"

# GID is the index of the host's IPv4 address. SOURCE is the client's address, PEER the server's.
LINES = [
    ("plain", "ib_write_bw -a -F --iters=5 -d rxe0 -p 18515 -x GID --report_gbits -u 20 node2"),
    ("plain", "ib_write_bw -F -n 5 -d rxe0 -s 2097152 --report_gbits -b -p 18515 -u 20 node2"),
    ("rate", f"ib_write_bw -s 16384 -D 4 -x GID -F --report_gbits --perform_warm_up -d rxe0 -q 2 "
             f"{SLOW} node2"),
    ("delay", f"ib_send_lat -d rxe0 -D 6 node2 -s 2 -p 10000 -F --out_json "
              f"--out_json_file={JSON_FILE} -u 20"),
    ("rate", f"ib_write_bw -b -d rxe0 node2 --iters 30 -p 18515 --report_gbits {SLOW}"),
    ("rate", f"ib_write_bw --CPU-freq --report_gbits --ib-dev=rxe0 --duration 4 --port 40001 "
             f"{SLOW} node2"),
    ("delay", "ib_write_lat -F -x GID -s 8 -n 10 -d rxe0 -u 20 node2"),
    ("rate", "ib_write_bw -d rxe0 -x GID --report_gbits -b -F -D 4 -p 1516 -s 16384 -q 8 -u 20 "
             "-t 1 node2"),
    ("rate", f"ib_write_bw -d rxe0 -x GID -F node2 -D 4 {SLOW}"),
    ("rate", f"ib_write_bw -d rxe0 -R -s 65536 --report_gbits -p 18515 -n 30 {SLOW} PEER"),
    ("plain", "ib_write_bw -R -T 41 -s 4096 -F -x GID -m 4096 --report_gbits -q 16 -D 4 -d rxe1 "
              "-p 10000 --source_ip SOURCE -t 4 PEER"),
    ("rate", f"ib_send_bw PEER --source_ip SOURCE --output bandwidth --rdma_cm --ib-dev rxe0 "
             f"--size 65536 --duration 4 --port 19000 {SLOW}"),
    ("delay", "ib_write_lat -d rxe0 -n 10 -u 20 node2"),
    ("delay", "ib_read_lat -d rxe0 -i 1 -p 13001 -F -n 10 -u 20 node2"),
    ("plain", "ib_write_bw -s 1048576 -D 4 -x GID -F --report_gbits -d rxe0 -u 20 -t 2 node2"),
    ("plain", "ib_read_lat --ib-dev rxe0 -p 18515 node2"),
    ("rate", f"ib_write_bw -s 65536 -D 5 -x GID -F --report_gbits -d rxe0 -q 2 {SLOW} node2"),
    ("plain", "ib_send_bw node2 -a -F -d rxe0 -n 5 -u 20"),
    ("plain", "ib_read_bw --size=4096 --qp=2 --tx-depth=2 --report_gbits --iters=200 -u 20 node2"),
    ("plain", "ib_atomic_bw -A CMP_AND_SWAP -d rxe0 -x GID -s 8 -l 8 -n 8 -q 8 -p 3000 "
              "--run_infinitely --report_gbits -R -F --tos 105 -D 1 -t 8 PEER"),
    ("rate", "ib_write_bw -d rxe0 -i 1 node2 -t 1024 -n 20 -u 20"),
    ("rate", "ib_write_bw -d rxe0 -i 1 node2 -l 4 -n 20 -u 20"),
    ("rate", "ib_write_bw -d rxe0 -i 1 node2 -w 100M -n 20 -u 20"),
    ("plain", "ib_write_lat -d rxe0 -i 1 PEER -R -t 1024 -n 10"),
    ("plain", "ib_read_bw -a -R -T 41 -F -x GID -m 4096 -p 10000 --report_gbits -d rxe0 -q 1 -n 5 "
              "-u 20 PEER"),
    ("plain", "ib_send_bw --report_gbits --run_infinitely --cpu_util -d rxe0 -FD2 -q 4 -m 4096 "
              "-s 512K -u 20 -t 2 node2"),
    ("rate", f"ib_read_bw -n 30 --out_json --out_json_file {JSON_FILE} {SLOW} node2"),
]


@dataclass
class Half:
    status: int | None
    output: str
    json_keys: set[str]

    @property
    def rows(self):
        return [[float(figure) for figure in line.split()] for line in self.output.splitlines()
                if re.fullmatch(r" ?\d[\d.\s]*", line)]

    def layout(self, endless):
        """From the title on, without what differs from run to run."""
        text = re.sub(rf"(?s).*(?={RULE}\n +\S.* Test\n(?= Dual))", "", self.output, count=1)
        if "Latency Test" in text:  # ours says what it does: see docs/perftest.md
            text = re.sub(r"(relax order|TX depth +): \w+", r"\1", text)
        for pattern, replacement in (
                (r"^(?!(-{87}|[ \d].*|)$).*\n", ""),  # words on stderr
                (r"^ (Waiting for client rdma_cm|Please run the same).*\n", ""),
                (r" (OUT|RKey|VAddr|PSN) (0x)?[0-9a-f]+", ""),
                (r"QPN 0x[0-9a-f]+", "QPN"),
                (r"inline data : \d+", "inline data : N"),  # perftest does not know Soft-RoCE
                (r"RX depth        : \d+", "RX depth        : N"),
                (r"^ ?\d[\d. \t]*$", lambda row: f"{len(row[0].split())} figures"),
                (rf"^({RULE}\n)+", RULE + "\n")):
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        return (re.sub(r"(?s)(?<= figures).*", "", text) if endless else text).splitlines()


def run_line(client, server, line, prefix):
    """Gives the client's half and the server's."""
    rail = int("rxe1" in line)
    port = int((re.findall(r"(?:-p|--port) (\d+)", line) or [18515])[0])

    def start(node, words):
        gid = "ffff:{:02x}{:02x}:{:02x}{:02x}".format(*map(int, node.address(rail).split(".")))
        return node.spawn(f"rm -f {JSON_FILE}\n{prefix}\n"
                          f"index=$(grep -l {gid} /sys/class/infiniband/rxe{rail}/ports/1/gids/?)\n"
                          "exec " + words.replace("GID", "${index##*/}"))

    def half(node, process, status):
        # Debian's perftest leaves the keys of its JSON unquoted.
        keys = re.findall(r'^ *"?([\w.]+)"? ?:', node.try_run(f"cat {JSON_FILE} 2>&-")[1], re.M)
        # Its words on a missed limit and on an unsteady clock land inside its row.
        output = re.sub(r"(Error: BW result|Correlation coefficient).*\n", "", process.output())
        return Half(status, output, set(keys))

    listener = start(server, re.sub(r" (node2|PEER|--source_ip SOURCE)", "", line))
    server.run(f"until grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 ||\n"
               f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '; do\n"
               f"kill -0 {listener.pid}; sleep 0.1; done")
    caller = start(client, line.replace("SOURCE", client.address(rail))
                   .replace("PEER", server.address(rail)))
    if "--run_infinitely" not in line:
        return half(client, caller, caller.wait(300)), half(server, listener, listener.wait())
    wait_until(lambda: len(Half(None, caller.output(), set()).rows) >= 2
               or caller.status() is not None, timeout=120)
    caller.send_signal(signal.SIGTERM)
    status = caller.wait()
    listener.kill()  # perftest's receiver never learns that its client has gone
    return half(client, caller, status), half(server, listener, None)


def main_figure(line, row):
    """The average bandwidth, or the median latency, or in a timed run the mean."""
    if len(row) == 1:
        return row[0]
    return row[3] if "_bw" in line else row[4] if len(row) == 9 else row[2]


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("shape, line", LINES, ids=[f"{number:02}" for number in range(len(LINES))])
def test_a_script_cannot_tell_the_difference(node1, node2, shape, line):
    nodes = node1.node, node2.node
    endless = "--run_infinitely" in line
    node1.api.used_cm = node2.api.used_cm = True
    for node in nodes:
        node.run(f"mkdir -p {LINKS}; ln -sf {CLIENT} {LINKS}/{line.split()[0]}")
        if SHAPES[shape]:
            node.link().shape(**SHAPES[shape])

    # A guest that is kept waiting can only worsen a figure, so each tool's best counts.
    best = max if "_bw" in line else min
    figures = [], []
    for _ in range(3):
        real = run_line(*nodes, line, "")
        own = run_line(*nodes, line, f"export PATH={LINKS}:$PATH RDMABENCH_TOKEN={TOKEN}")
        for theirs, ours in zip(real, own):
            print(f"perftest: {theirs.status}\n{theirs.output}\nours: {ours.status}\n{ours.output}")
        for theirs, ours in zip(real, own):
            assert ours.status == theirs.status
            assert ours.json_keys >= theirs.json_keys
            if theirs.status is not None:
                assert ours.layout(endless) == theirs.layout(endless)
            if not re.search(r"-F?D|--duration", line):
                assert [row[:2] for row in ours.rows] == [row[:2] for row in theirs.rows]
        assert bool(real[0].json_keys) == ("--out_json" in line)
        for seen, halves in zip(figures, (real, own)):
            seen.append(main_figure(line, halves[0].rows[-1]))
        print(f"figures: {line}: perftest {figures[0]}, ours {figures[1]}")
        if shape == "plain" or best(figures[1]) == pytest.approx(best(figures[0]), rel=0.1):
            return
    pytest.fail(f"perftest measured {figures[0]}, and we {figures[1]}")
