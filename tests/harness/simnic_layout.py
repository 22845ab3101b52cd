"""The simulated fabric's shared file, as tests/simnic/fabric.h lays it out."""

import re
from ctypes import Structure, c_char, c_uint8, c_uint64
from pathlib import Path
from typing import Any

MAX_HOSTS = 1024
MAX_PORTS = 8
MAX_PROCESSES = 64
MAX_PATHS = 64
MAX_GIDS = 8
MAX_PKEYS = 4
MAX_SWITCHES = 512
MAX_UPLINKS = 16

_CALL_LIST = Path(__file__).resolve().parent.parent / "simnic" / "calls.def"
CALLS: tuple[str, ...] = tuple(re.findall(r"^CALL\((\w+)\)", _CALL_LIST.read_text(), re.M))
OBJECTS = ("contexts", "pds", "mrs", "channels", "cqs", "srqs", "qps", "ahs", "pinned_bytes")
PRIORITIES = range(8)
# Only a switch's queue moves these.
QUEUE_COUNTERS = ("marked", "cnps_sent", "cnps_handled", "cnps_ignored",
                  *(f"{what}_on_{priority}" for what in ("sent", "received", "paused")
                    for priority in PRIORITIES))
COUNTERS = ("sent_bytes", "received_bytes", "sent_packets", "received_packets", "sequence_naks",
            "out_of_sequence", "out_of_buffer", "timeouts", *QUEUE_COUNTERS)


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Lane(Structure):
    _fields_ = _words("bits_per_s burst_ns free_at_ns loss_ppb blocked_from_bytes delay_ns")


class Queue(Structure):
    _fields_ = _words("buffer_bytes ecn_bytes lossless_priorities clears_dscp drops_cnps")


class Gid(Structure):
    _fields_ = [("raw", c_uint8 * 16), ("type", c_uint64)]


class Interface(Structure):
    _fields_ = [("name", c_char * 16), *_words("index address prefix gateway")]


class Port(Structure):
    _fields_ = [
        ("name", c_char * 32),
        ("firmware", c_char * 32),
        *_words("guid link_layer network mtu speed width"),
        ("pkeys", c_uint64 * MAX_PKEYS),
        ("gids", Gid * MAX_GIDS),
        *_words("gid_changes flaps removals open_errno hanging_calls"),
        *_words("corrupt_countdown corrupt_offset corrupt_size"),
        ("send", Lane),
        ("receive", Lane),
        ("queue", Queue),
        *_words("ignores_cnps leaf stranded"),
        ("interface", Interface),
        *_words("word_bytes"),
        ("counters", c_uint64 * len(COUNTERS)),
    ]


class CallRecord(Structure):
    _fields_ = _words("count fail_from fail_until fail_errno failed delay_ns")


class Host(Structure):
    _fields_ = [
        *_words("port_count max_qp max_qp_wr max_cqe max_inline max_rd_atomic max_srq atomics"),
        *_words("memlock_rule rc_paging access_seen vectors_seen"),
        *_words("clock_khz clock_wraps_ns next_process"),
        ("pids", c_uint64 * MAX_PROCESSES),
        ("calls", CallRecord * len(CALLS)),
        ("objects", c_uint64 * len(OBJECTS) * MAX_PROCESSES),
    ]


class PortPair(Structure):
    _fields_ = [*_words("from_lid to_lid"), ("lane", Lane)]


class Uplink(Structure):
    _fields_ = [*_words("upper lower_address upper_address"), ("up", Lane), ("down", Lane)]


class Switch(Structure):
    _fields_ = [
        *_words("tier silent loopback_address"),
        ("lane", Lane),
        *_words("uplink_count"),
        ("uplinks", Uplink * MAX_UPLINKS),
    ]


class Fabric(Structure):
    _fields_ = [
        *_words("host_count path_count spraying"),
        ("paths", PortPair * MAX_PATHS),
        ("ports", Port * (MAX_HOSTS * MAX_PORTS)),
        ("hosts", Host * MAX_HOSTS),
        ("switches", Switch * MAX_SWITCHES),
    ]
