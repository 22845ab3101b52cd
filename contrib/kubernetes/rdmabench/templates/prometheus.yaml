{{- define "rdmabench.credentials" -}}
authorization:
  type: Bearer
  credentials: {name: {{ include "rdmabench.secret" . | quote }}, key: read-token}
tlsConfig:
  ca:
    configMap: {name: {{ include "rdmabench.name" . }}-authority, key: fleet-ca.pem}
  # A daemon's certificate has whatever name is asked for, also behind NAT.
  serverName: rdmabench
{{- end }}

{{- $metadata := include "rdmabench.metadata" (list . "" .Values.prometheus.labels) }}
{{- if .Values.prometheus.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "rdmabench.daemonLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: api
      scheme: https
      interval: 15s
      scrapeTimeout: 10s
      {{- include "rdmabench.credentials" . | nindent 6 }}
      # The rules and the Grafana dashboard go by these two labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: rdmabench}
        - {action: replace, targetLabel: host, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}

{{- if .Values.prometheus.scrapeConfig }}
{{- $probes := .Values.prometheus.probes }}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
{{ $metadata }}
spec:
  scheme: HTTPS
  metricsPath: /probe
  scrapeInterval: {{ $probes.interval }}
  scrapeTimeout: 10s
  {{- include "rdmabench.credentials" . | nindent 2 }}
  httpSDConfigs:
    - url: {{ include "rdmabench.url" . }}/v1/discovery/probes?module={{ $probes.module }}&peers={{ $probes.peers }}
      {{- include "rdmabench.credentials" . | nindent 6 }}
  relabelings:
    - {action: replace, targetLabel: job, replacement: rdmabench-probe}
{{- end }}

{{- if .Values.prometheus.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ $metadata }}
spec:
  {{- .Files.Get "files/rdmabench-rules.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
