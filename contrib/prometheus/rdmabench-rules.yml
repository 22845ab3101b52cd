# Alerts for prometheus.yml. The daemons name the smallest part that explains a fault, and each of
# their suspects is one alert. A suspect's reason and direction may change while it lasts,
# and a dead port's leaf may be forgotten, so they are no labels of its alert, whose summary
# looks them up.
groups:
  - name: rdmabench-suspects
    rules:
      - alert: RdmaPortFailing
        expr: group by (host, device, port, rail) (rdmabench_suspect_info{scope="port", severity="critical"})
        for: 1m
        labels: {severity: critical}
        annotations: &port
          summary: >-
            {{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} is a suspect
            {{- range printf "rdmabench_suspect_info{scope='port', host=%q, device=%q, port=%q}" $labels.host $labels.device $labels.port | query }}:
            {{ .Labels.reason }}, direction {{ .Labels.direction }}, {{ .Labels.severity }}
            {{- with .Labels.switch }}, on {{ . }}{{ end }}{{ end }}

      - alert: RdmaHostFailing
        expr: count by (host) (rdmabench_suspect_info{scope="host", severity="critical"})
        for: 1m
        labels: {severity: critical}
        annotations: &host
          summary: "{{ $labels.host }}: its {{ $value }} ports fail together; `rdmabench fleet` has the details"

      - alert: RdmaRailFailing
        expr: count by (rail) (rdmabench_suspect_info{scope="rail", severity="critical"})
        for: 1m
        labels: {severity: critical}
        annotations: &rail
          summary: "Rail {{ $labels.rail }} fails on {{ $value }} ports; `rdmabench fleet` has the details"

      # These wait longer, since loss is a warning until it is surely grave. They also catch a suspect
      # that is never critical for a whole minute.
      - alert: RdmaPortDegraded
        expr: |
          group by (host, device, port, rail) (rdmabench_suspect_info{scope="port"})
          unless on (host, device, port) ALERTS{alertname="RdmaPortFailing", alertstate="firing"}
        for: 5m
        labels: {severity: warning}
        annotations: *port

      - alert: RdmaHostDegraded
        expr: |
          count by (host) (rdmabench_suspect_info{scope="host"})
          unless on (host) ALERTS{alertname="RdmaHostFailing", alertstate="firing"}
        for: 5m
        labels: {severity: warning}
        annotations: *host

      - alert: RdmaRailDegraded
        expr: |
          count by (rail) (rdmabench_suspect_info{scope="rail"})
          unless on (rail) rdmabench_suspect_info{scope="rail", severity="critical"}
        for: 5m
        labels: {severity: warning}
        annotations: *rail

      # It waits longer, since more evidence often narrows an undecided pair to one port.
      - alert: RdmaPathFailing
        expr: group by (host, device, port, rail, peer) (rdmabench_suspect_info{scope=~"path|undecided"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} fails with {{ or $labels.peer "its peers" }}
            {{- range printf "rdmabench_suspect_info{scope=~'path|undecided', host=%q, device=%q, port=%q, peer=%q}" $labels.host $labels.device $labels.port $labels.peer | query }}:
            {{ .Labels.reason }}, direction {{ .Labels.direction }}, {{ .Labels.severity }}{{ end }}

      # Every host that meets such a fault exports it, and none of them is at fault. So it is one
      # alert, with no label that a drain could act on.
      - alert: RdmaFabricFailing
        expr: group by (switch) (rdmabench_suspect_info{scope=~"switch|uplink|group"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            The fabric fails{{ with $labels.switch }} at {{ . }}{{ end }}
            {{- range printf "group by (scope, reason) (rdmabench_suspect_info{scope=~'switch|uplink|group', switch=%q})" $labels.switch | query }};
            {{ .Labels.scope }}: {{ .Labels.reason }}{{ end }}; `rdmabench fleet` has the details

      - alert: RdmaPortMiscabled
        expr: group by (host, device, port, switch) (rdmabench_suspect_info{scope="cabling"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} is plugged in at the wrong place
            {{- with $labels.switch }}, on {{ . }}{{ end }}; `rdmabench fleet` says where it belongs

  # Where the mesh runs, these faults are suspects.
  - name: rdmabench-without-mesh
    rules:
      - alert: RdmaPortDown
        expr: rdmabench_port_active == 0 unless on (host) rdmabench_mesh_port_status
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} is not active"

      - alert: RdmaPortLost
        expr: rdmabench_port_lost_info unless on (host) rdmabench_mesh_port_status
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }}: the port that was {{ $labels.device }}:{{ $labels.port }} is gone"

      - alert: RdmaPortFlapping
        expr: |
          max without (counter, meaning) (increase(rdmabench_port_events_total{meaning="flaps"}[1h])) >= 3
          and on (host) (up{job="rdmabench"} == 1 unless on (host) rdmabench_mesh_port_status)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} went down three times or more in an hour"

      - alert: RdmaPortErrors
        expr: |
          increase(rdmabench_port_errors_total{meaning="damage"}[1h]) > 10
          and on (host) (up{job="rdmabench"} == 1 unless on (host) rdmabench_mesh_port_status)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.counter }} is rising on {{ $labels.device }} port {{ $labels.port }}"

  # For the optional job. A probe that stood aside, or whose peer's daemon is down, has no
  # rdmabench_probe_rdma_failed.
  - name: rdmabench-probes
    rules:
      # A probe and a suspect name their rail as the port does, or by the port's index.
      - record: port:rdmabench_faulty:group
        expr: |
          group by (host, rail) (
            rdmabench_suspect_info{scope!~"switch|uplink|group"}
            or rdmabench_port_active == 0
            or label_replace(rdmabench_port_active == 0, "rail", "$1", "rail_index", "(.+)")
          )

      - alert: RdmaProbeFailing
        expr: |
          max by (host, peer, rail, module) (rdmabench_probe_rdma_failed) == 1
          unless on (host, rail) port:rdmabench_faulty:group
          unless on (peer, rail) label_replace(port:rdmabench_faulty:group, "peer", "$1", "host", "(.*)")
          unless on (rail) rdmabench_suspect_info{scope=~"switch|uplink|group"}
        for: 5m  # longer than one sample of a slow job lasts
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} fails {{ $labels.module }} with {{ $labels.peer }} on rail {{ $labels.rail }}"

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

  - name: rdmabench-hosts
    rules:
      - alert: RdmaPortSlow
        expr: |
          (rdmabench_port_rate_bytes_per_second and on (host, device, port) rdmabench_port_active == 1)
          < on (rail) group_left quantile by (rail) (0.5,
            rdmabench_port_rate_bytes_per_second and on (host, device, port) rdmabench_port_active == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.device }} port {{ $labels.port }} negotiated less than its rail's usual rate"

      - alert: RdmaHostFinding
        expr: rdmabench_finding_info{code!="port_inactive"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} reports {{ $labels.code }}; `rdmabench host` has the details"

      # As when no other host has the port's rail, or on iWARP and EFA without the probe job.
      - alert: RdmaPortUntested
        expr: |
          rdmabench_port_active == 1
          unless on (host, device, port) rdmabench_mesh_port_status{status!="unknown"}
          unless on (host, rail) up{job=~"rdmabench-probe.*"}
          unless on (host, rail_index) label_replace(up{job=~"rdmabench-probe.*"}, "rail_index", "$1", "rail", "(.+)")
          and on () count(rdmabench_mesh_port_status or up{job=~"rdmabench-probe.*"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: nothing tests {{ $labels.device }} port {{ $labels.port }}, on rail {{ $labels.rail }}"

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
        expr: absent(rdmabench_mesh_port_status or up{job=~"rdmabench-probe.*"}) and on () sum(up{job="rdmabench"}) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The mesh is off and Prometheus knows no probe, so no RDMA path is tested"

      - alert: RdmabenchDown
        expr: up{job="rdmabench"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: rdmabenchd does not answer, so the host goes untested"

      - alert: RdmabenchReloadFailed
        expr: rdmabench_config_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}: rdmabenchd refused its new config, and would not start with it"

      - alert: RdmabenchFleetSourceFailing
        expr: rdmabench_fleet_source_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} cannot read the fleet's hosts or their leaves; `rdmabench host` has the cause"
