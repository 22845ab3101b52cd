"""Real RDMA hosts on a machine that has none: QEMU guests running Soft-RoCE."""

from .cluster import Lab
from .errors import EmulatorFault, LabError
from .leaf_spine import LeafSpine
from .network import Link
from .node import Node, Process

__all__ = ["EmulatorFault", "Lab", "LabError", "LeafSpine", "Link", "Node", "Process"]
