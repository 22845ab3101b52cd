# Alerts for the jobs in prometheus.yml. A fault raises one alert, for the smallest part that
# explains it. A probe that stood aside, or whose peer's daemon is down, has no
# rdmabench_probe_rdma_failed, and so counts neither for nor against anybody.
groups:
  - name: rdmabench-fabric
    rules:
      # A failure counts only when the probe has failed before. A rule's `for` cannot ensure that: a
      # slow job's one sample stays current for up to 5 minutes.
      - record: probe:rdmabench_failed:confirmed
        expr: |
          rdmabench_probe_rdma_failed == 0
          or (rdmabench_probe_rdma_failed == 1 and sum_over_time(rdmabench_probe_rdma_failed[10m]) >= 2)

      # Every tested pair, seen from each of its two ends.
      - record: pair:rdmabench_probe_rdma_failed:max
        expr: |
          max by (host, peer, rail, module) (
            probe:rdmabench_failed:confirmed
            or
            label_replace(label_replace(label_replace(probe:rdmabench_failed:confirmed,
              "from", "$1", "host", "(.*)"),
              "host", "$1", "peer", "(.*)"),
              "peer", "$1", "from", "(.*)")
          )

      - record: port:rdmabench_passing_peers:count
        expr: count by (host, rail, module) (pair:rdmabench_probe_rdma_failed:max == 0)

      # Ports that pass with nobody, and fail with two or more peers that pass with somebody.
      - record: port:rdmabench_failing_peers:count
        expr: |
          count by (host, rail, module) (
            pair:rdmabench_probe_rdma_failed:max == 1
            and on (peer, rail, module)
            label_replace(port:rdmabench_passing_peers:count, "peer", "$1", "host", "(.*)")
          ) >= 2
          unless port:rdmabench_passing_peers:count

      - record: rail:rdmabench_failing_probes:ratio
        expr: |
          avg by (rail, module) (probe:rdmabench_failed:confirmed) > 0.75
          and count by (rail, module) (probe:rdmabench_failed:confirmed) > 2

      # A probe names its rail as the port does, or by the port's index.
      - record: port:rdmabench_down:group
        expr: |
          group by (host, rail) (
            rdmabench_port_active == 0
            or label_replace(rdmabench_port_active == 0, "rail", "$1", "rail_index", "(.+)")
          )

      - record: port:rdmabench_blamed:group
        expr: group by (host, rail) (port:rdmabench_failing_peers:count or port:rdmabench_down:group)

      # Loss is laid on a port in the same way as failure.
      - record: probe:rdmabench_loss:ratio
        expr: max by (host, peer, rail, module) (avg_over_time(rdmabench_probe_loss_ratio[10m]))

      - record: pair:rdmabench_lossy:max
        expr: |
          max by (host, peer, rail, module) (
            probe:rdmabench_loss:ratio
            or
            label_replace(label_replace(label_replace(probe:rdmabench_loss:ratio,
              "from", "$1", "host", "(.*)"),
              "host", "$1", "peer", "(.*)"),
              "peer", "$1", "from", "(.*)")
          ) > bool 0.02

      - record: port:rdmabench_clean_peers:count
        expr: count by (host, rail, module) (pair:rdmabench_lossy:max == 0)

      - record: port:rdmabench_lossy_peers:count
        expr: |
          count by (host, rail, module) (
            pair:rdmabench_lossy:max == 1
            and on (peer, rail, module)
            label_replace(port:rdmabench_clean_peers:count, "peer", "$1", "host", "(.*)")
          ) >= 2
          unless port:rdmabench_clean_peers:count

      - record: port:rdmabench_blamed_or_lossy:group
        expr: group by (host, rail) (port:rdmabench_blamed:group or port:rdmabench_lossy_peers:count)

      - alert: RdmaPortDown
        expr: rdmabench_port_active == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} is not active"

      - alert: RdmaPortLost
        expr: rdmabench_port_lost_info
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }}: the port that was {{ $labels.device }}:{{ $labels.port }} is gone"

      - alert: RdmaPortFailing
        expr: port:rdmabench_failing_peers:count unless on (host, rail) port:rdmabench_down:group
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }}: rail {{ $labels.rail }} fails {{ $labels.module }} with {{ $value }} healthy peers"

      - alert: RdmaRailFailing
        expr: rail:rdmabench_failing_probes:ratio
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Rail {{ $labels.rail }} fails {{ $value | humanizePercentage }} of its {{ $labels.module }} probes"

      - alert: RdmaPathFailing
        expr: |
          max by (host, peer, rail, module) (probe:rdmabench_failed:confirmed) == 1
          unless on (host, rail) port:rdmabench_blamed:group
          unless on (peer, rail) label_replace(port:rdmabench_blamed:group, "peer", "$1", "host", "(.*)")
          unless on (rail, module) rail:rdmabench_failing_probes:ratio
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} fails {{ $labels.module }} with {{ $labels.peer }} on rail {{ $labels.rail }}"

      - alert: RdmaPortLossy
        expr: port:rdmabench_lossy_peers:count unless on (host, rail) port:rdmabench_blamed:group
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: rail {{ $labels.rail }} loses packets with {{ $value }} healthy peers"

      - alert: RdmaPathLossy
        expr: |
          probe:rdmabench_loss:ratio > 0.02
          unless on (host, rail) port:rdmabench_blamed_or_lossy:group
          unless on (peer, rail) label_replace(port:rdmabench_blamed_or_lossy:group, "peer", "$1", "host", "(.*)")
          unless on (rail, module) rail:rdmabench_failing_probes:ratio
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} loses {{ $value | humanizePercentage }} of its packets with {{ $labels.peer }} on rail {{ $labels.rail }}"

  - name: rdmabench-hosts
    rules:
      - alert: RdmaPortSlow
        expr: |
          (rdmabench_port_rate_bytes_per_second and on (host, device, port) rdmabench_port_active == 1)
          < on (rail) group_left quantile by (rail) (0.5, rdmabench_port_rate_bytes_per_second)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} negotiated less than its rail's usual rate"

      - alert: RdmaPortFlapping
        expr: max without (counter, meaning) (increase(rdmabench_port_events_total{meaning="flaps"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} went down three times or more in an hour"

      - alert: RdmaPortErrors
        expr: increase(rdmabench_port_errors_total{meaning="damage"}[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.counter }} is rising on {{ $labels.device }} port {{ $labels.port }}"

      - alert: RdmaHostFinding
        expr: rdmabench_finding_info{code!="port_inactive"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} reports {{ $labels.code }}; `rdmabench host` has the details"

  - name: rdmabench-daemons
    rules:
      # No other rule can fire on series that do not exist.
      - alert: RdmabenchNoTargets
        expr: absent(up{job="rdmabench"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows no rdmabenchd, so nothing is watched; look at its service discovery"

      - alert: RdmabenchNoProbes
        expr: absent(up{job=~"rdmabench-probe.*"}) and on () count(up{job="rdmabench"}) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows no probe, so no RDMA path is tested; look at its service discovery"

      # As when no other host has the port's rail.
      - alert: RdmaPortUntested
        expr: |
          rdmabench_port_active == 1
          unless on (host, rail) up{job=~"rdmabench-probe.*"}
          unless on (host, rail_index) label_replace(up{job=~"rdmabench-probe.*"}, "rail_index", "$1", "rail", "(.+)")
          and on () count(up{job=~"rdmabench-probe.*"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: no probe tests {{ $labels.device }} port {{ $labels.port }}, on rail {{ $labels.rail }}"

      - alert: RdmabenchDown
        expr: up{job="rdmabench"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: rdmabenchd does not answer, so the host goes untested"

      # A refused scrape, another token, a firewall between two daemons.
      - alert: RdmabenchCannotProbe
        expr: |
          count by (host) (
            (up{job=~"rdmabench-probe.*"} == 0 or (probe_success{job=~"rdmabench-probe.*"} == 0 unless rdmabench_probe_rdma_failed))
            unless on (host) up{job="rdmabench"} == 0
            unless on (peer) label_replace(up{job="rdmabench"} == 0, "peer", "$1", "host", "(.*)")
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $value }} of its probes test nothing, though both daemons are up"

      - alert: RdmabenchReloadFailed
        expr: rdmabench_config_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: rdmabenchd refused its new config, and would not start with it"
