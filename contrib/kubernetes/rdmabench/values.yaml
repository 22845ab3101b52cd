# docs/kubernetes.md explains these.

# The image that you built from the Containerfile, such as registry.example/rdmabench:0.1.0.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

rdma:
  # The device plugin's resource. If empty, it is the one under rdma/ that the nodes offer.
  resource: ""
  # For a cluster without a device plugin.
  privileged: false

# On the nodes' own network. A packaged daemon on the same node has 14791.
port: 14792

token:
  # A Secret of your own with the key token, and for Prometheus the key read-token.
  existingSecret: ""

history:
  # Each node keeps its history in NAMESPACE/RELEASE under this. If empty, it ends with the pod.
  hostPath: /var/lib/rdmabench

# The nodes' labels that name their switches, the leaf's first.
topologyLabels: []

# More of rdmabenchd.conf, and files by name that lie beside it.
config: ""
files: {}

accept:
  # With 2 or more, a Job waits for this many nodes, and then runs an acceptance of all nodes.
  minHosts: 0
  # More flags of `rdmabench accept`, such as --burn-in=8h.
  args: []

# For the Prometheus Operator.
prometheus:
  podMonitor: false
  rules: false
  # Probes, for iWARP and EFA or with the mesh off.
  scrapeConfig: false
  probes: {module: ping, peers: 3, interval: 30s}
  # The labels by which your Prometheus selects these objects.
  labels: {}

# A CPU limit throttles the threads that poll, so there is none.
resources:
  requests: {cpu: 100m, memory: 128Mi}

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: amd.com/gpu, operator: Exists}
priorityClassName: ""
