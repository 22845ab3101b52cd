"""Fixtures and options for all tests; docs/contributing.md describes them."""

import contextlib
import itertools
import os

import pytest
from _pytest.runner import runtestprotocol

pytest.register_assert_rewrite("harness")

from harness import Daemon, LabHosts  # noqa: E402
from harness.simnic import Fabric  # noqa: E402
from harness.vendors import Rig  # noqa: E402
from lab import EmulatorFault  # noqa: E402

LOG_SOURCES = pytest.StashKey[list]()
LOG_TAIL = 6000


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the exhaustive matrices")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "lab_session" in item.fixturenames:
            item.add_marker(pytest.mark.lab)
    if not config.getoption("--full"):
        full = [item for item in items if item.get_closest_marker("full")]
        items[:] = [item for item in items if not item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=full)
    # The lab comes last: quick failures show first, and its lock is held for less time.
    items.sort(key=lambda item: item.get_closest_marker("lab") is not None)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """A test whose guest the emulator killed has shown nothing. It alone runs again, once."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if any(report.emulator_fault for report in reports):
        item.warn(pytest.PytestWarning("the emulator killed a guest, so this test ran again"))
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.emulator_fault = bool(call.excinfo and call.excinfo.errisinstance(EmulatorFault))
    if report.failed:
        for source in item.stash.get(LOG_SOURCES, []):
            report.sections += [(f"log of {name}", text[-LOG_TAIL:])
                                for name, text in source().items()]


def pytest_runtest_logreport(report):
    """A long run names a failure as it happens. The details follow at the end."""
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\n{report.nodeid} failed:\n{report.longreprtext[-1500:]}", flush=True)


@pytest.fixture
def daemon(request, tmp_path):
    """daemon(**options) starts a Daemon. Each must exit cleanly when the test is over."""
    if "fabric" in request.fixturenames:
        request.getfixturevalue("fabric")  # set up first, so that it outlasts the daemons
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:

        def start(**options):
            started = Daemon(tmp_path / f"daemon{next(numbers)}", **options)
            request.node.stash.setdefault(LOG_SOURCES, []).append(
                lambda: {started.name: started.log()})
            stack.callback(started.release_port)
            stack.callback(started.stop)
            return started.start()

        yield start


@pytest.fixture(scope="session")
def lab_session(pytestconfig):
    with contextlib.ExitStack() as stack:
        with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print()
            hosts = stack.enter_context(LabHosts())
            hosts.nodes()
        yield hosts
        hosts.stop_daemons()


@pytest.fixture
def lab(request, lab_session):
    """The lab, with clean links: lab.daemons(count), or lab.nodes(count) for bare guests."""
    request.node.stash.setdefault(LOG_SOURCES, []).append(lab_session.logs)
    yield lab_session
    lab_session.reset()


@pytest.fixture
def node1(lab):
    return lab.daemons()[0]


@pytest.fixture
def node2(lab):
    return lab.daemons()[1]


@pytest.fixture
def fabric():
    """An empty simulated InfiniBand fabric: daemon(env=fabric.add_host().env())."""
    with Fabric() as made:
        yield made


@pytest.fixture
def sim(fabric, daemon):
    """sim(count, ...) starts daemons on new hosts of `fabric`; each one's `nic` is its host.

    Other options go to Fabric.add_host. Ports have a rate, or a test would take every core.
    """

    def start(count=2, config=None, link_layer="infiniband", bits_per_s=200e6, **host_options):
        fabric.link_layer = link_layer
        daemons = []
        for _ in range(count):
            nic = fabric.add_host(bits_per_s=bits_per_s, **host_options)
            daemons.append(daemon(config=config, env=nic.env()))
            daemons[-1].nic = nic
        return daemons

    return start


@pytest.fixture
def vendors(daemon):
    """vendors.start(Device("mlx5")) starts a daemon on a vendor's own provider."""
    with contextlib.closing(Rig(daemon)) as rig:
        yield rig


@pytest.fixture(scope="module")
def chromium():
    from harness.browser import Browser  # only these tests need Selenium

    with contextlib.closing(Browser()) as started:
        yield started


@pytest.fixture
def browser(chromium):
    """A clean tab. A script's error or a breach of the content security policy fails the test."""
    chromium.reset()
    yield chromium
    complaints = chromium.complaints()
    chromium.reset()
    assert complaints == []
