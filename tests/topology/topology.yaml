---
- topology: racks
  cluster_default: true
  block:
    block_sizes:
      - 4
    blocks:
      - block: b1
        nodes: node[01-12]
- topology: none
  cluster_default: false
  flat: true
- topology: fabric
  cluster_default: false
  tree:
    switches:
      - switch: rack1
        nodes: node[01-04]
      - switch: rack2
        nodes: "node[05-07],node08"  # quotes are optional
      - {switch: rack3, nodes: "node[09-12]"}
      - switch: top
        children: spine,rack3
      - switch: spine
        children: rack[1-2]
