"""rdmabench run as an ordinary user on real verbs, with a job's limits, beside resident daemons."""

import json

import pytest

from harness import CLIENT, DAEMON, wait_until

pytestmark = pytest.mark.full
HOME = "/run/unpacked"
GROUP = "/run/job-cgroup"
MEMLOCK = 8 << 20  # the kernel's default
# Guests have no sshd, so node2's is this: it runs the command that a connection's first line has.
LISTEN = """\
import os, socket
server = socket.create_server(("203.0.113.2", 2222))
print("listening", flush=True)
while True:
    connection = server.accept()[0]
    if os.fork() == 0:
        for fd in range(3):
            os.dup2(connection.fileno(), fd)
        os.execlp("sh", "sh", "-c", 'read -r command; eval "exec $command"')
    connection.close()
"""
LAUNCHER = """\
#!/bin/bash
host=$1
shift
[ "$host" = node2 ] || exec "$@"
exec 3<>/dev/tcp/node2/2222
echo "$*" >&3
cat <&3 &
exec cat >&3
"""
AS_USER = (f"echo $$ >{GROUP}/job/cgroup.procs; exec prlimit --memlock={MEMLOCK} "
           "setpriv --reuid=65534 --regid=65534 --clear-groups")


@pytest.fixture
def job(node1, node2):
    """On both guests: the programs where any user can run them, and the job's cgroup."""
    for node in node1.node, node2.node:
        node.run(f"mkdir -p {HOME}/bin {HOME}/sbin {GROUP}; cp {CLIENT} {HOME}/bin\n"
                 f"cp {DAEMON} {HOME}/sbin; chmod 666 /dev/infiniband/uverbs*\n"
                 f"mount -t cgroup2 none {GROUP}\n"
                 f"echo +memory >{GROUP}/cgroup.subtree_control; mkdir -p {GROUP}/job\n"
                 f"echo 200M >{GROUP}/job/memory.max")
        node.write(f"{HOME}/listen", LISTEN)
        node.write(f"{HOME}/launcher", LAUNCHER)
        node.run(f"chmod -R a+rX {HOME}; chmod a+x {HOME}/launcher")
    yield
    for node in node1.node, node2.node:
        node.run(f"echo 1 >{GROUP}/job/cgroup.kill; until rmdir {GROUP}/job; do sleep 0.2; done\n"
                 f"umount {GROUP}; rm -r {HOME}")


def test_an_ordinary_user_in_a_jobs_limits(job, node1, node2):
    listener = node2.node.spawn(f"{AS_USER} python3 {HOME}/listen")
    wait_until(lambda: "listening" in listener.output(), 120, "node2 to listen", interval=0.3)

    def run(command):
        _, output = node1.node.try_run(
            f"{AS_USER} {HOME}/bin/rdmabench run --hosts node[1-2] --launcher {HOME}/launcher "
            f"--start-timeout 2min -- {command} --json", 300)
        assert output.startswith("{"), output
        return json.loads(output)

    assert run("sweep --kind ping")["verdict"] == "pass"
    test = run("test --duration 1")
    assert test["state"] == "completed" and test["results"][0]["forward"]["bits_per_s"] > 0, test
    assert run("test --size 16M --iterations 2")["error"]["code"] == "memlock_limit"
    wait_until(lambda: node1.node.run(f"cat {GROUP}/job/cgroup.procs") == ""
               and len(node2.node.run(f"cat {GROUP}/job/cgroup.procs").split()) == 1,
               15, "the daemons to end", interval=0.5)
    node1.api.pass_test("node2", kind="ping")
