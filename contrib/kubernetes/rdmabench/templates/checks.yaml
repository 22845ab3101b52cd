{{- /* What values.schema.json cannot say, or not in clear words. */}}
{{- if not .Values.image }}
  {{- fail "no image is published: build one from the Containerfile, push it, and give --set image=NAME:TAG" }}
{{- end }}

{{- if and .Values.rdma.privileged .Values.rdma.resource }}
  {{- fail "set rdma.resource or rdma.privileged, not both" }}
{{- end }}

{{- $limit := dig "limits" "cpu" "" (.Values.resources | default dict) | toString }}
{{- $request := dig "requests" "cpu" $limit (.Values.resources | default dict) | toString }}
{{- if and $limit (not (and (regexMatch "^[1-9][0-9]*$" $limit) (eq $limit $request))) }}
  {{- fail "resources.limits.cpu would throttle the threads that poll. Remove it, or give the same whole number of CPUs as request and limit" }}
{{- end }}

{{- $own := "listen|state_dir|host_name|token_file|read_token_file|insecure|automatic|certificate|key|ca|hosts|hosts_file|dns_name|kubernetes_service|topology_labels" }}
{{- with regexFind (printf "(?im)^[ \\t]*(%s)[ \\t]*=" $own) (.Values.config | default "") }}
  {{- fail (printf "config has the key %s, but the chart sets the port, the history, the tokens, TLS and the fleet itself" (trimSuffix "=" . | trim)) }}
{{- end }}

{{- range list "rdmabenchd.conf" "token" "read-token" }}
  {{- if hasKey ($.Values.files | default dict) . }}
    {{- fail (printf "files has %s, which is a file of the chart's own" .) }}
  {{- end }}
{{- end }}

{{- if or (eq (int .Values.accept.minHosts) 1) (and .Values.accept.args (not .Values.accept.minHosts)) }}
  {{- fail "an acceptance needs accept.minHosts, the number of nodes to wait for: 2 or more" }}
{{- end }}

{{- if and .Values.prometheus.rules (not .Values.prometheus.podMonitor) }}
  {{- fail "prometheus.rules needs prometheus.podMonitor=true, whose series the rules read" }}
{{- end }}

{{- /* A Secret that does not exist yet may still come, as from a secret store. */}}
{{- with and .Values.token.existingSecret (lookup "v1" "Secret" .Release.Namespace (include "rdmabench.secret" .)) }}
  {{- $name := .metadata.name }}
  {{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name }}
    {{- if eq $name (include "rdmabench.name" $) }}
      {{- fail (printf "token.existingSecret is %s, the chart's own Secret, which Helm would now delete. Copy it to another name" $name) }}
    {{- end }}
  {{- end }}
  {{- if lt (dig "data" "token" "" . | b64dec | trim | len) 32 }}
    {{- fail (printf "the Secret %s needs the key token, with 32 characters or more" $name) }}
  {{- end }}
  {{- if and (include "rdmabench.scraped" $) (not (dig "data" "read-token" "" .)) }}
    {{- fail (printf "the Secret %s needs the key read-token, for Prometheus" $name) }}
  {{- end }}
{{- end }}
