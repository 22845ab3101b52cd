# promtool test rules rdmabench-rules-test.yml
rule_files: [rdmabench-rules.yml]
evaluation_interval: 1m

tests:
  - name: a blocked port names its host, and none of its peers
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="d",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="d",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="d",peer="a",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="d",peer="b",rail="0",module="ping"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaPortFailing}
      - eval_time: 20m
        alertname: RdmaPortFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c, rail: "0", module: ping}
            exp_annotations: {summary: "c: rail 0 fails ping with 3 healthy peers"}
      - {eval_time: 20m, alertname: RdmaPathFailing}
      - {eval_time: 20m, alertname: RdmaRailFailing}

  - name: a failure of one minute raises nothing
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 0 1 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 0 1 0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaPortFailing}
      - {eval_time: 3m, alertname: RdmaPortFailing}

  - name: a bad path blames neither port
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="c",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="d",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="d",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="d",peer="a",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="d",peer="b",rail="0",module="ping"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPathFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: a, peer: b, rail: "0", module: ping}
            exp_annotations: {summary: "a fails ping with b on rail 0"}
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaRailFailing}

  - name: a dead rail is one alert
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaRailFailing
        exp_alerts:
          - exp_labels: {severity: critical, rail: "0", module: ping}
            exp_annotations: {summary: "Rail 0 fails 100% of its ping probes"}
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}

  - name: a port that is down is reported once
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="0"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortDown
        exp_alerts:
          - exp_labels: {severity: critical, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 is not active"}
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}
      - {eval_time: 20m, alertname: RdmaRailFailing}

  - name: a port that is down is reported once when probes go by its index
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="192.0.2.0/24",rail_index="0"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}

  - name: a probe that stood aside raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_stood_aside{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 1x30}
      - {series: 'rdmabench_probe_error_info{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping",code="port_in_use"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}
      - {eval_time: 20m, alertname: RdmaRailFailing}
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
      - {eval_time: 20m, alertname: RdmaPortFailing}
      - {eval_time: 20m, alertname: RdmaPathFailing}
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

  - name: steady loss alerts, and one lost ping does not
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_loss_ratio{job="rdmabench-probe",host="a",peer="b",rail="0",module="ping"}', values: 0.25x30}
      - {series: 'rdmabench_probe_loss_ratio{job="rdmabench-probe",host="a",peer="c",rail="0",module="ping"}', values: 0x8 0.1 0x20}
    alert_rule_test:
      - eval_time: 19m
        alertname: RdmaPathLossy
        exp_alerts:
          - exp_labels: {severity: warning, host: a, peer: b, rail: "0", module: ping}
            exp_annotations: {summary: "a loses 25% of its packets with b on rail 0"}

  - name: a lossy port is one alert
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_loss_ratio{host="a",peer="b",rail="0",module="ping"}', values: 0x30}
      - {series: 'rdmabench_probe_loss_ratio{host="b",peer="c",rail="0",module="ping"}', values: 0.25x30}
      - {series: 'rdmabench_probe_loss_ratio{host="c",peer="a",rail="0",module="ping"}', values: 0.25x30}
    alert_rule_test:
      - eval_time: 19m
        alertname: RdmaPortLossy
        exp_alerts:
          - exp_labels: {severity: warning, host: c, rail: "0", module: ping}
            exp_annotations: {summary: "c: rail 0 loses packets with 2 healthy peers"}
      - {eval_time: 19m, alertname: RdmaPathLossy}

  - name: a port below its rail's rate
    interval: 1m
    input_series:
      - {series: 'rdmabench_port_rate_bytes_per_second{host="a",device="mlx5_0",port="1",rail="0"}', values: 5e10x30}
      - {series: 'rdmabench_port_rate_bytes_per_second{host="b",device="mlx5_0",port="1",rail="0"}', values: 5e10x30}
      - {series: 'rdmabench_port_rate_bytes_per_second{host="c",device="mlx5_0",port="1",rail="0"}', values: 25e9x30}
      - {series: 'rdmabench_port_active{host="a",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="b",device="mlx5_0",port="1",rail="0"}', values: 1x30}
      - {series: 'rdmabench_port_active{host="c",device="mlx5_0",port="1",rail="0"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdmaPortSlow
        exp_alerts:
          - exp_labels: {severity: warning, host: c, device: mlx5_0, port: "1", rail: "0"}
            exp_annotations: {summary: "c: mlx5_0 port 1 negotiated less than its rail's usual rate"}

  - name: counters alert when they rise, not for being high
    interval: 1m
    input_series:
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

  - name: findings and a refused config
    interval: 1m
    input_series:
      - {series: 'rdmabench_finding_info{host="a",code="pcie_narrowed"}', values: 1x30}
      - {series: 'rdmabench_finding_info{host="b",code="port_inactive"}', values: 1x30}
      - {series: 'rdmabench_config_reload_failed{host="a"}', values: 1x30}
      - {series: 'rdmabench_config_reload_failed{host="b"}', values: 0x30}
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

  - name: one bad round of a job that runs every 4 minutes blames no port
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaPortFailing}
      - {eval_time: 11m, alertname: RdmaPortFailing}
      - {eval_time: 12m, alertname: RdmaPortFailing}
      - {eval_time: 13m, alertname: RdmaPortFailing}
      - {eval_time: 13m, alertname: RdmaPathFailing}

  - name: nor a rail
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdmaRailFailing}
      - {eval_time: 11m, alertname: RdmaRailFailing}
      - {eval_time: 12m, alertname: RdmaRailFailing}
      - {eval_time: 13m, alertname: RdmaRailFailing}

  - name: two bad rounds do
    interval: 1m
    input_series:
      - {series: 'rdmabench_probe_rdma_failed{host="a",peer="b",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _ 0 _ _ _}
      - {series: 'rdmabench_probe_rdma_failed{host="b",peer="c",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 1 _ _ _ 1 _ _ _ 1 _ _ _ 1 _ _ _}
      - {series: 'rdmabench_probe_rdma_failed{host="c",peer="a",rail="0",module="bandwidth"}', values: 0 _ _ _ 0 _ _ _ 1 _ _ _ 1 _ _ _ 1 _ _ _ 1 _ _ _ 1 _ _ _}
    alert_rule_test:
      - eval_time: 15m
        alertname: RdmaPortFailing
        exp_alerts:
          - exp_labels: {severity: critical, host: c, rail: "0", module: bandwidth}
            exp_annotations: {summary: "c: rail 0 fails bandwidth with 2 healthy peers"}

  - name: no targets at all
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: RdmabenchNoTargets
        exp_alerts:
          - exp_labels: {severity: critical, job: rdmabench}
            exp_annotations: {summary: "Prometheus knows no rdmabenchd, so nothing is watched; look at its service discovery"}
      - {eval_time: 6m, alertname: RdmabenchNoProbes}

  - name: hosts but no probes is one alert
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
            exp_annotations: {summary: "Prometheus knows no probe, so no RDMA path is tested; look at its service discovery"}
      - {eval_time: 20m, alertname: RdmabenchNoTargets}
      - {eval_time: 20m, alertname: RdmaPortUntested}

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
            exp_annotations: {summary: "a: no probe tests mlx5_2 port 1, on rail odd"}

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
