# promtool test rules rdmabench-rules-test.yml
rule_files: [rdmabench-rules.yml]
evaluation_interval: 1m

tests:
  - name: a suspect port is one alert, also when it turns critical or its reason changes
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_0",port="1",rail="0",direction="send",reason="loss",severity="warning"}', values: 1 stale}
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_0",port="1",rail="0",direction="send",reason="loss",severity="critical"}', values: _ 1x3 stale}
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical"}', values: _x5 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaPortFailing}
      - eval_time: 2m
        alertname: RdmaPortFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 is a suspect: loss, direction send, critical"}
      - eval_time: 5m
        alertname: RdmaPortFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 is a suspect: rdma_path_blocked, direction both, critical"}
      - {eval_time: 5m, alertname: RdmaPortDegraded}
      - {eval_time: 20m, alertname: RdmaHostFailing}
      - {eval_time: 20m, alertname: RdmaRailFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}

  - name: a suspect that is a warning pages nobody
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="a",scope="port",device="mlx5_0",port="1",rail="0",direction="both",reason="link_flap",severity="warning"}', values: 1 1 stale 1x30}
      - {series: 'rdmabench_suspect_info{host="a",scope="port",device="mlx5_0",port="1",rail="0",direction="both",reason="loss",severity="critical"}', values: _ _ 1 stale}
      - {series: 'rdmabench_suspect_info{host="b",scope="host",device="mlx5_0",port="1",rail="0",direction="send",reason="loss",severity="warning"}', values: 1x30}
      - {series: 'rdmabench_suspect_info{host="c",scope="rail",device="mlx5_1",port="1",rail="1",direction="both",reason="loss",severity="warning"}', values: 1x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: RdmaPortDegraded
        exp_alerts:
          - exp_labels: {severity: warning, host: a, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "a: mlx5_0 port 1 is a suspect: link_flap, direction both, warning"}
      - eval_time: 5m
        alertname: RdmaHostDegraded
        exp_alerts:
          - exp_labels: {severity: warning, host: b}
            exp_annotations: {summary: "b: its 1 ports fail together; `rdmabench fleet` has the details"}
      - eval_time: 5m
        alertname: RdmaRailDegraded
        exp_alerts:
          - exp_labels: {severity: warning, rail: "1"}
            exp_annotations: {summary: "Rail 1 fails on 1 ports; `rdmabench fleet` has the details"}
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaHostFailing}
      - {eval_time: 20m, alertname: RdmaRailFailing}

  - name: a suspect host is one alert
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="c",scope="host",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical"}', values: 1x30}
      - {series: 'rdmabench_suspect_info{host="c",scope="host",device="mlx5_1",port="1",rail="1",direction="both",reason="port_down",severity="critical"}', values: 1x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: RdmaHostFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c}
            exp_annotations: {summary: "c: its 2 ports fail together; `rdmabench fleet` has the details"}
      - {eval_time: 20m, alertname: RdmaPortFailing}

  - name: a suspect rail is one alert
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="a",scope="rail",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical"}', values: 1x30}
      - {series: 'rdmabench_suspect_info{host="b",scope="rail",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical"}', values: 1x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: RdmaRailFailing
        exp_alerts:
          - exp_labels: {severity: critical, rail: "0"}
            exp_annotations: {summary: "Rail 0 fails on 2 ports; `rdmabench fleet` has the details"}
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}

  - name: an undecided pair that turns out to be a path is one alert
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="c",scope="undecided",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical",peer="b"}', values: 1 stale}
      - {series: 'rdmabench_suspect_info{host="c",scope="path",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical",peer="b"}', values: _ 1x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaPathFailing}
      - eval_time: 2m
        alertname: RdmaPathFailing
        exp_alerts:
          - exp_labels: {severity: warning, peer: b, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 fails with b: rdma_path_blocked, direction both, critical"}
      - {eval_time: 20m, alertname: RdmaPortFailing}

  - name: an undecided port without a peer to name
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="c",scope="undecided",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPathFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 fails with its peers: rdma_path_blocked, direction both, critical"}

  - name: a switch or an uplink is one alert however many hosts meet it, and names none of them
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="a",scope="uplink",switch="leaf1,spine2",rail="0",direction="send",reason="loss",severity="warning"}', values: 1x3 stale}
      - {series: 'rdmabench_suspect_info{host="b",scope="uplink",switch="leaf1,spine2",rail="0",direction="send",reason="loss",severity="warning"}', values: _ 1x30}
      - {series: 'rdmabench_suspect_info{host="c",scope="uplink",switch="leaf1,spine2",rail="0",direction="both",reason="loss",severity="warning"}', values: _ _ 1x30}
      - {series: 'rdmabench_suspect_info{host="a",scope="switch",switch="spine \"7\"",rail="1",direction="both",reason="rdma_path_blocked",severity="warning"}', values: _x10 1x30}
      - {series: 'rdmabench_suspect_info{host="d",scope="switch",switch="spine \"7\"",rail="2",direction="both",reason="rdma_path_blocked",severity="warning"}', values: _x10 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="e",peer="f",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="f",rail="3",module="ping"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaFabricFailing}
      - eval_time: 5m
        alertname: RdmaFabricFailing
        exp_alerts:
          - &uplink
            exp_labels: {severity: warning, switch: "leaf1,spine2"}
            exp_annotations: {summary: "The fabric fails at leaf1,spine2; uplink: loss; `rdmabench fleet` has the details"}
      - eval_time: 20m
        alertname: RdmaFabricFailing
        exp_alerts:
          - *uplink
          - exp_labels: {severity: warning, switch: 'spine "7"'}
            exp_annotations: {summary: 'The fabric fails at spine "7"; switch: rdma_path_blocked; `rdmabench fleet` has the details'}
      - eval_time: 20m
        alertname: RdmaProbeFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: a, peer: f, rail: "3", module: ping}
            exp_annotations: {summary: "a fails ping with f on rail 3"}
      - {eval_time: 20m, alertname: RdmaPortDegraded}
      - {eval_time: 20m, alertname: RdmaHostDegraded}
      - {eval_time: 20m, alertname: RdmaRailDegraded}
      - {eval_time: 20m, alertname: RdmaPathFailing}

  - name: a port's alert names its leaf, and goes on when that is forgotten
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="c",scope="port",switch="leaf1",device="mlx5_0",port="1",rail="0",direction="both",reason="port_down",severity="critical"}', values: 1x2 stale}
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_0",port="1",rail="0",direction="both",reason="port_down",severity="critical"}', values: _x3 1x30}
    alert_rule_test:
      - eval_time: 2m
        alertname: RdmaPortFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 is a suspect: port_down, direction both, critical, on leaf1"}
      - eval_time: 3m
        alertname: RdmaPortFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 is a suspect: port_down, direction both, critical"}
      - {eval_time: 20m, alertname: RdmaFabricFailing}

  - name: a miscabled port is a warning of its own
    interval: 1m
    input_series:
      - {series: 'rdmabench_suspect_info{host="c",scope="cabling",switch="leaf2",device="mlx5_0",port="1",rail="0",direction="both",reason="wrong_rail",severity="warning"}', values: 1x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: RdmaPortMiscabled
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", switch: leaf2}
            exp_annotations: {summary: "c: mlx5_0 port 1 is plugged in at the wrong place, on leaf2; `rdmabench fleet` says where it belongs"}
      - {eval_time: 20m, alertname: RdmaPortDegraded}
      - {eval_time: 20m, alertname: RdmaFabricFailing}

  - name: with the mesh, a port that is down, lost or damaged is only a suspect, and a spare is nothing
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench",host="c"}', values: 1x30}
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_0",port="1",rail="0",direction="both",reason="port_down",severity="critical"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="0"}', values: 0x30}
      - {series: 'rdmabench_mesh_port_status{host="c",device="mlx5_0",port="1",rail="0",status="critical"}', values: 1x30}
      - {series: 'rdmabench_port_events_total{host="c",device="mlx5_0",port="1",rail="0",counter="link_downed",meaning="flaps"}', values: 0+1x30}
      - {series: 'rdmabench_port_errors_total{host="c",device="mlx5_0",port="1",rail="0",counter="symbol_error",meaning="damage"}', values: 0+1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_1",port="1",rail="1"}', values: 0x30}
      - {series: 'rdmabench_mesh_port_status{host="c",device="mlx5_1",port="1",rail="1",status="ok"}', values: 1x30}
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_2",port="1",rail="2",direction="both",reason="device_lost",severity="critical"}', values: 1x30}
      - {series: 'rdmabench_port_lost_info{host="c",device="mlx5_2",port="1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: RdmaPortDown}
      - {eval_time: 20m, alertname: RdmaPortLost}
      - {eval_time: 20m, alertname: RdmaPortFlapping}
      - {eval_time: 20m, alertname: RdmaPortErrors}

  - name: without the mesh, a port that is down is reported once
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="0"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortDown
        exp_alerts:
          - exp_labels: {severity: critical, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 is not active"}
      - {eval_time: 20m, alertname: RdmaProbeFailing}

  - name: a lost NIC
    interval: 1m
    input_series:
      - {series: 'rdmabench_port_lost_info{host="a",device="mlx5_1",port="1"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortLost
        exp_alerts:
          - exp_labels: {severity: critical, host: a, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "a: the port that was mlx5_1:1 is gone"}

  - name: counters alert when they rise, not for being high
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench",host="a"}', values: 1x30}
      - {series: 'up{job="rdmabench",host="c"}', values: 1x30}
      - {series: 'rdmabench_port_events_total{host="a",device="mlx5_0",port="1",rail="0",counter="link_downed",meaning="flaps"}', values: 200x30}
      - {series: 'rdmabench_port_events_total{host="c",device="mlx5_0",port="1",rail="0",counter="link_downed",meaning="flaps"}', values: 0+1x30}
      - {series: 'rdmabench_port_events_total{host="c",device="mlx5_0",port="1",rail="0",counter="carrier_down_count",meaning="flaps"}', values: 0+1x30}
      - {series: 'rdmabench_port_errors_total{host="a",device="mlx5_0",port="1",rail="0",counter="packet_seq_err",meaning="loss"}', values: 0+1x30}
      - {series: 'rdmabench_port_errors_total{host="a",device="mlx5_0",port="1",rail="0",counter="symbol_error",meaning="damage"}', values: 200x30}
      - {series: 'rdmabench_port_errors_total{host="c",device="mlx5_0",port="1",rail="0",counter="symbol_error",meaning="damage"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortFlapping
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 went down three times or more in an hour"}
      - eval_time: 20m
        alertname: RdmaPortErrors
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", rail: "0", counter: symbol_error, meaning: damage}
            exp_annotations: {summary: "c: symbol_error is rising on mlx5_0 port 1"}

  - name: a probe that keeps failing, and that a suspect on another rail does not explain
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="c",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_suspect_info{host="b",scope="port",device="mlx5_1",port="1",rail="1",direction="both",reason="rdma_path_blocked",severity="critical"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: RdmaProbeFailing}
      - eval_time: 5m
        alertname: RdmaProbeFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: a, peer: b, rail: "0", module: ping}
            exp_annotations: {summary: "a fails ping with b on rail 0"}

  - name: a suspect or a port that is down explains the probes at both ends, also when they go by its index
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_suspect_info{host="c",scope="port",device="mlx5_0",port="1",rail="0",direction="both",reason="rdma_path_blocked",severity="critical"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="1",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="1",module="ping"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="b",device="mlx5_1",port="1",rail="198.51.100.0/24",rail_index="1"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: RdmaProbeFailing}

  - name: one bad round of a job that runs every 4 minutes raises nothing
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="bandwidth"}', values: 0 _ _ _ 1 _ _ _ 0 _ _ _ 0}
    alert_rule_test:
      - {eval_time: 7m, alertname: RdmaProbeFailing}
      - {eval_time: 8m, alertname: RdmaProbeFailing}
      - {eval_time: 9m, alertname: RdmaProbeFailing}

  - name: two bad rounds do
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="bandwidth"}', values: 0 _ _ _ 1 _ _ _ 1 _ _ _ 0}
    alert_rule_test:
      - eval_time: 9m
        alertname: RdmaProbeFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: b, peer: c, rail: "0", module: bandwidth}
            exp_annotations: {summary: "b fails bandwidth with c on rail 0"}

  - name: a probe that stood aside raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_stood_aside{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_error_info{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping",code="port_in_use"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: RdmaProbeFailing}
      - {eval_time: 20m, alertname: RdmabenchCannotProbe}

  - name: a dead daemon is no RDMA fault, and nobody else is named for it
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench",host="b"}', values: 0x30}
      - {series: 'up{job="rdmabench-probe",host="b",peer="a"}', values: 0x30}
      - {series: 'probe_success{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmabenchDown
        exp_alerts:
          - exp_labels: {severity: warning, job: rdmabench, host: b}
            exp_annotations: {summary: "b: rdmabenchd does not answer, so the host goes untested"}
      - {eval_time: 20m, alertname: RdmaProbeFailing}
      - {eval_time: 20m, alertname: RdmabenchCannotProbe}

  - name: probes that test nothing are noticed
    interval: 1m
    input_series:
      - {series: 'probe_success{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 0x30}
      - {series: 'up{job="rdmabench-probe",host="a",peer="c",rail="0",module="ping"}', values: 0x30}
      - {series: 'probe_success{job="rdmabench-probe",host="a",peer="d",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{job="rdmabench-probe",host="a",peer="d",rail="0",module="ping"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmabenchCannotProbe
        exp_alerts:
          - exp_labels: {severity: warning, host: a}
            exp_annotations: {summary: "a: 2 of its probes test nothing, though both daemons are up"}

  - name: a port below its rail's rate
    interval: 1m
    input_series:
      - {series: 'rdmabench_port_rate_bytes_per_second{host="a",device="mlx5_0",port="1",rail="0"}', values: 5e10x30}
      - {series: 'rdmabench_port_rate_bytes_per_second{host="b",device="mlx5_0",port="1",rail="0"}', values: 5e10x30}
      - {series: 'rdmabench_port_rate_bytes_per_second{host="c",device="mlx5_0",port="1",rail="0"}', values: 25e9x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="b",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      # Ports that are not active set no standard.
      - {series: 'rdmabench_port_rate_bytes_per_second{host="d",device="mlx5_0",port="1",rail="0"}', values: 1e9x30}
      - {series: 'rdmabench_port_rate_bytes_per_second{host="e",device="mlx5_0",port="1",rail="0"}', values: 1e9x30}
      - {series: 'rdmabench_port_active{host="d",device="mlx5_0",port="1",rail="0"}', values: 0x30}
      - {series: 'rdmabench_port_active{host="e",device="mlx5_0",port="1",rail="0"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortSlow
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 negotiated less than its rail's usual rate"}

  - name: findings and a refused config
    interval: 1m
    input_series:
      - {series: 'rdmabench_finding_info{host="a",code="pcie_narrowed"}', values: 1x30}
      - {series: 'rdmabench_finding_info{host="b",code="port_inactive"}', values: 1x30}
      - {series: 'rdmabench_config_reload_failed{host="a"}', values: 1x30}
      - {series: 'rdmabench_config_reload_failed{host="b"}', values: 0x30}
      - {series: 'rdmabench_fleet_source_failing{host="a"}', values: 1x30}
      - {series: 'rdmabench_fleet_source_failing{host="b"}', values: 0x14 1x15}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaHostFinding
        exp_alerts:
          - exp_labels: {severity: warning, host: a, code: pcie_narrowed}
            exp_annotations: {summary: "a reports pcie_narrowed; `rdmabench host` has the details"}
      - eval_time: 20m
        alertname: RdmabenchReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, host: a}
            exp_annotations: {summary: "a: rdmabenchd refused its new config, and would not start with it"}
      - eval_time: 20m
        alertname: RdmabenchFleetSourceFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: a}
            exp_annotations: {summary: "a cannot read the fleet's hosts or their leaves; `rdmabench host` has the cause"}

  - name: no targets at all
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: RdmabenchNoTargets
        exp_alerts:
          - exp_labels: {severity: critical, job: rdmabench}
            exp_annotations: {summary: "Prometheus knows no rdmabenchd, so nothing is watched; look at its service discovery"}
      - {eval_time: 6m, alertname: RdmabenchNoProbes}

  - name: hosts but neither mesh nor probes is one alert
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench",host="a"}', values: 1x30}
      - {series: 'up{job="rdmabench",host="b"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_0",port="1",rail="0",rail_index="0"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmabenchNoProbes
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The mesh is off and Prometheus knows no probe, so no RDMA path is tested"}
      - {eval_time: 20m, alertname: RdmabenchNoTargets}
      - {eval_time: 20m, alertname: RdmaPortUntested}

  - name: a port that the mesh has long known nothing of
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench",host="a"}', values: 1x30}
      - {series: 'up{job="rdmabench",host="c"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      - {series: 'rdmabench_mesh_port_status{host="a",device="mlx5_0",port="1",rail="0",status="unknown"}', values: 1x9 stale}
      - {series: 'rdmabench_mesh_port_status{host="a",device="mlx5_0",port="1",rail="0",status="ok"}', values: _x10 1x20}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      - {series: 'rdmabench_mesh_port_status{host="c",device="mlx5_0",port="1",rail="0",status="unknown"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: RdmaPortUntested}
      - eval_time: 20m
        alertname: RdmaPortUntested
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: nothing tests mlx5_0 port 1, on rail 0"}
      - {eval_time: 20m, alertname: RdmabenchNoProbes}

  - name: a port that no probe names, by rail or by index
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench-probe",host="a",peer="b",rail="0"}', values: 1x30}
      - {series: 'up{job="rdmabench-probe",host="a",peer="b",rail="fast"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_0",port="1",rail="192.0.2.0/24",rail_index="0"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_1",port="1",rail="fast",rail_index="1"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_2",port="1",rail="odd",rail_index="2"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortUntested
        exp_alerts:
          - exp_labels: {severity: warning, host: a, device: mlx5_2, port: "1", rail: odd, rail_index: "2"}
            exp_annotations: {summary: "a: nothing tests mlx5_2 port 1, on rail odd"}
