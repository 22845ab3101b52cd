# Scrapes a fleet of rdmabenchd. Replace node1 with any host whose config lists the fleet, and put
# the read-only token in /etc/prometheus/rdmabench-token. docs/monitoring.md explains the rest.
global:
  evaluation_interval: 30s

rule_files:
  - rdmabench-rules.yml

scrape_configs:
  - job_name: rdmabench
    scrape_interval: 30s
    scrape_timeout: 10s
    authorization: &token
      type: Bearer  # the default, except in http_sd_configs of Prometheus 2.42
      credentials_file: /etc/prometheus/rdmabench-token
    http_sd_configs:
      - url: http://node1:14791/v1/discovery/hosts
        authorization: *token

  # Each scrape is one ping from `host` to `peer` on `rail`. Add &rails=0,1,2,3 to the URL to pin
  # the rails; without it they are node1's.
  - job_name: rdmabench-probe
    metrics_path: /probe
    scrape_interval: 30s
    scrape_timeout: 10s
    authorization: *token
    http_sd_configs:
      - url: http://node1:14791/v1/discovery/probes?module=ping&peers=3
        authorization: *token
