"""What each vendor's kernel driver reports, unless a test says otherwise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .vendors_shapes import LinkLayer


@dataclass(frozen=True)
class Driver:
    prefix: str
    module: str
    pci_id: tuple[int, int]
    vendor_id: int
    abi_version: int
    link_layer: LinkLayer
    gbps: float
    transports: Sequence[str]
    limits: Mapping[str, int]
    counters: Sequence[str]
    hw_counters: Sequence[str]


def _limits(**own: int) -> dict[str, int]:
    return {"max_qp": 65536, "max_cqe": (1 << 20) - 1, "max_rd_atomic": 16, "max_srq": 0,
            "atomics": False, "completion_channels": True, **own}


DRIVERS = {
    "mlx5": Driver(
        "mlx5_", "mlx5_core", (0x15B3, 0x1021), 0x02C9, 1, "infiniband", 400, ("rc", "uc", "ud"),
        _limits(max_qp_wr=32768, max_sge=30, max_inline=1024, max_srq=65536, atomics=True,
                blueflame=False),
        counters="""port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets port_xmit_wait
            symbol_error link_downed link_error_recovery port_rcv_errors
            port_xmit_discards""".split(),
        hw_counters="""packet_seq_err out_of_sequence implied_nak_seq_err duplicate_request
            local_ack_timeout_err rnr_nak_retry_err roce_adp_retrans out_of_buffer
            req_transport_retries_exceeded np_ecn_marked_roce_packets np_cnp_sent
            rp_cnp_handled""".split()),
    "bnxt_re": Driver(
        "bnxt_re", "bnxt_en", (0x14E4, 0x1750), 0x14E4, 1, "ethernet", 200, ("rc", "ud"),
        _limits(max_qp_wr=65407, max_sge=6, max_inline=96, max_srq=8192, atomics=True),
        counters=(),
        hw_counters="""tx_bytes rx_bytes tx_pkts rx_pkts to_retransmits seq_err_naks_rcvd
            oos_drop_count dup_req missing_resp max_retry_exceeded rx_roce_discards
            rx_roce_errors""".split()),
    "irdma": Driver(
        "irdma", "ice", (0x8086, 0x1592), 0x8086, 0, "ethernet", 100, ("rc", "ud"),
        _limits(max_qp_wr=4063, max_sge=13, max_inline=101),
        counters=(),
        hw_counters="""ip4OutOctets ip6OutOctets ip4InOctets ip6InOctets RetransSegs RxECNMrkd
            cnpSent cnpHandled""".split()),
    "efa": Driver(
        "efa_", "efa", (0x1D0F, 0xEFA1), 0x1D0F, 1, "unspecified", 100, ("ud", "srd"),
        _limits(max_qp=256, max_qp_wr=4096, max_sge=2, max_inline=32, max_rd_atomic=0,
                rdma_read=True, rdma_write=True),
        counters=(),
        hw_counters="tx_bytes rx_bytes tx_pkts rx_pkts rx_drops".split()),
}

# irdma's provider came with rdma-core 36, and EFA's completion channels with 38.
_VERSIONS = [int(path.name.split(".")[4]) for pattern in ("lib/*", "lib64")
             for path in Path("/usr").glob(f"{pattern}/libibverbs.so.1.*.*")]
RDMA_CORE = max(_VERSIONS, default=0)
PROVIDERS = [name for name in DRIVERS if name != "irdma" or RDMA_CORE >= 36]
