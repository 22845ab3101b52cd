prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = contrib/prometheus/prometheus.yml contrib/prometheus/rdmabench-rules.yml
dist_prometheus_DATA += contrib/prometheus/rdmabench-rules-test.yml
grafanadir = $(pkgdatadir)/grafana
dist_grafana_DATA = contrib/grafana/rdmabench.json
slurmdir = $(pkgdatadir)/slurm
dist_slurm_SCRIPTS = contrib/slurm/rdmabench-healthcheck.sh
