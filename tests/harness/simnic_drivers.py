"""Where each driver that a simulated port can pose as shows the port's counters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .simnic_layout import PRIORITIES


@dataclass(frozen=True)
class Driver:
    """A counter is DIRECTORY/NAME, in the port's sysfs or under `ethtool` or `device`."""

    live: Mapping[str, str]  # for each of simnic_layout.COUNTERS that it shows
    quiet: Sequence[str] = ()
    word_bytes: int = 1
    refresh_s: float = 0  # how seldom its bytes are brought up to date


def _driver(sent: str, received: str, resent: str = "", missed: str = "", quiet: str = "",
            refresh_s: float = 0) -> Driver:
    names = {"sent_bytes": sent, "received_bytes": received, "sequence_naks": resent,
             "out_of_sequence": missed}
    return Driver({live: f"hw_counters/{name}" for live, name in names.items() if name},
                  [f"hw_counters/{name}" for name in quiet.split()], refresh_s=refresh_s)


_MLX5_LOSS = {
    "sequence_naks": "hw_counters/packet_seq_err",
    "out_of_sequence": "hw_counters/out_of_sequence",
    "out_of_buffer": "hw_counters/out_of_buffer",
    "timeouts": "hw_counters/local_ack_timeout_err",
}

DRIVERS = {
    "mlx5": Driver(
        {"sent_bytes": "counters/port_xmit_data", "received_bytes": "counters/port_rcv_data",
         "sent_packets": "counters/port_xmit_packets",
         "received_packets": "counters/port_rcv_packets", **_MLX5_LOSS},
        [f"counters/{name}" for name in ("symbol_error", "link_downed", "port_rcv_errors",
                                         "port_xmit_discards", "port_xmit_wait")],
        word_bytes=4),
    # As a container sees it that was given the interface.
    "mlx5_vf": Driver({"sent_bytes": "ethtool/tx_vport_rdma_unicast_bytes",
                       "received_bytes": "ethtool/rx_vport_rdma_unicast_bytes", **_MLX5_LOSS}),
    "bnxt_re": _driver("tx_bytes", "rx_bytes", "seq_err_naks_rcvd", "oos_drop_count",
                       "rx_roce_discards to_retransmits", refresh_s=1),
    "irdma": _driver("ip4OutOctets", "ip4InOctets", quiet="ip6OutOctets ip6InOctets"),
    "irdma_iwarp": _driver("ip6OutOctets", "ip6InOctets", "RetransSegs",
                           quiet="ip4OutOctets ip4InOctets"),
    "ionic": _driver("tx_rdma_ucast_bytes", "rx_rdma_ucast_bytes", "req_rx_pkt_seq_err",
                     "resp_rx_outouf_seq"),
    "efa": _driver("tx_bytes", "rx_bytes", "retrans_pkts", quiet="rx_drops"),
    "cxgb4": Driver({"sequence_naks": "device/ip4RetransSegs"}),
}

# With the counters of congestion. Those of ethtool show only on a port that has a netdev.
DRIVERS["mlx5_roce"] = replace(DRIVERS["mlx5"], live={
    **DRIVERS["mlx5"].live,
    "marked": "hw_counters/np_ecn_marked_roce_packets",
    "cnps_sent": "hw_counters/np_cnp_sent",
    "cnps_handled": "hw_counters/rp_cnp_handled",
    "cnps_ignored": "hw_counters/rp_cnp_ignored",
    **{f"sent_on_{priority}": f"ethtool/tx_prio{priority}_bytes" for priority in PRIORITIES},
    **{f"received_on_{priority}": f"ethtool/rx_prio{priority}_bytes" for priority in PRIORITIES},
    **{f"paused_on_{priority}": f"ethtool/rx_prio{priority}_pause" for priority in PRIORITIES},
}, quiet=[*DRIVERS["mlx5"].quiet, *(f"ethtool/tx_prio{priority}_pause" for priority in PRIORITIES)])
