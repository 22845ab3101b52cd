apiVersion: v2
name: rdmabench
description: Tests the RDMA fabric between a cluster's nodes, and names the port at fault
version: 0.1.0
appVersion: 0.1.0
# discovery.k8s.io/v1
kubeVersion: ">=1.21.0-0"
