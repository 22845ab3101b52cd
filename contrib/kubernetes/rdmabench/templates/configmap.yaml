{{- /* The user's part comes first, so that the daemon's errors name its lines. */}}
{{- define "rdmabench.config" -}}
{{ .Values.config }}

[daemon]
listen = :{{ .Values.port }}
state_dir = /var/lib/rdmabenchd

[access]
token_file = token
{{- if or (not .Values.token.existingSecret) (include "rdmabench.scraped" .) }}
read_token_file = read-token
{{- end }}

[tls]
automatic = true

[fleet]
kubernetes_service = {{ .Release.Namespace }}/{{ include "rdmabench.name" . }}
{{- with .Values.topologyLabels }}
topology_labels = {{ join ", " . }}
{{- end }}
{{ end -}}

apiVersion: v1
kind: ConfigMap
{{ include "rdmabench.metadata" (list . "") }}
data:
  {{- merge (dict "rdmabenchd.conf" (include "rdmabench.config" .)) (.Values.files | default dict) | toYaml | nindent 2 }}
