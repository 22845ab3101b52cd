# Scrapes a fleet of rdmabenchd. docs/monitoring.md explains the rest.
#
# - Replace node1 and node2 with hosts whose config lists the fleet. Either is enough, so
#   monitoring goes on while one is down.
# - Put the read-only token in /etc/prometheus/rdmabench-token.
# - Copy /etc/rdmabenchd/fleet-ca.pem from any host to the same path here. For a fleet without TLS,
#   write http for https, and delete the lines of tls_config.
global:
  evaluation_interval: 15s

rule_files:
  - rdmabench-rules.yml

scrape_configs:
  - job_name: rdmabench
    scrape_interval: 15s
    scrape_timeout: 10s
    scheme: https
    tls_config: &authority {ca_file: /etc/rdmabenchd/fleet-ca.pem}
    authorization: &token
      type: Bearer  # the default, except in http_sd_configs of Prometheus 2.42
      credentials_file: /etc/prometheus/rdmabench-token
    http_sd_configs:
      - url: https://node1:14791/v1/discovery/hosts
        tls_config: *authority
        authorization: *token
      - url: https://node2:14791/v1/discovery/hosts
        tls_config: *authority
        authorization: *token

  # Optional: for iWARP and EFA, for a fleet with the mesh off, or with another module for
  # bandwidth. Each scrape is one test from `host` to `peer` on `rail`.
#  - job_name: rdmabench-probe
#    metrics_path: /probe
#    scrape_interval: 30s
#    scrape_timeout: 10s
#    scheme: https
#    tls_config: *authority
#    authorization: *token
#    http_sd_configs:
#      - url: https://node1:14791/v1/discovery/probes?module=ping&peers=3
#        tls_config: *authority
#        authorization: *token
#      - url: https://node2:14791/v1/discovery/probes?module=ping&peers=3
#        tls_config: *authority
#        authorization: *token
