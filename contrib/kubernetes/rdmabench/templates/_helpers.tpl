{{/* Short enough for the suffixes of the Jobs. */}}
{{- define "rdmabench.name" -}}
{{- $name := .Release.Name }}
{{- if not (contains "rdmabench" $name) }}{{ $name = printf "%s-rdmabench" $name }}{{ end }}
{{- $name | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "rdmabench.labels" -}}
app.kubernetes.io/name: rdmabench
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Only the daemons: a Job's pod must not join the fleet. */}}
{{- define "rdmabench.daemonLabels" -}}
{{ include "rdmabench.labels" . }}
app.kubernetes.io/component: daemon
{{- end }}

{{/* Takes the context, a suffix for the name, and optionally more labels. */}}
{{- define "rdmabench.metadata" -}}
{{- $top := first . -}}
metadata:
  name: {{ include "rdmabench.name" $top }}{{ index . 1 }}
  namespace: {{ $top.Release.Namespace | quote }}
  labels:
    {{- merge (include "rdmabench.labels" $top | fromYaml) (append . dict | rest | rest | first) | toYaml | nindent 4 }}
{{- end }}

{{- define "rdmabench.url" -}}
https://{{ include "rdmabench.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.port }}
{{- end }}

{{- define "rdmabench.secret" -}}
{{ .Values.token.existingSecret | default (include "rdmabench.name" .) }}
{{- end }}

{{- define "rdmabench.scraped" -}}
{{ if or .Values.prometheus.podMonitor .Values.prometheus.scrapeConfig }}true{{ end }}
{{- end }}

{{/* Without a cluster to ask, as under `helm template`, it is NVIDIA's usual name. */}}
{{- define "rdmabench.resource" -}}
{{- $offered := compact (list .Values.rdma.resource) }}
{{- if not $offered }}
  {{- $nodes := (lookup "v1" "Node" "" "").items }}
  {{- range $nodes }}
    {{- range $name, $count := .status.allocatable }}
      {{- if and (hasPrefix "rdma/" $name) (ne $count "0") }}
        {{- $offered = append $offered $name | uniq }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if not $nodes }}
    {{- $offered = list "rdma/rdma_shared_device_a" }}
  {{- else if not $offered }}
    {{- fail "no node offers a resource under rdma/. Set rdma.resource to your device plugin's resource, or without a plugin set rdma.privileged=true" }}
  {{- else if rest $offered }}
    {{- fail (printf "the nodes offer %s. Set rdma.resource to one that has all the ports to test, or set rdma.privileged=true" (sortAlpha $offered | join " and ")) }}
  {{- end }}
{{- end }}
{{- first $offered }}
{{- end }}

{{/* What every pod has. */}}
{{- define "rdmabench.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 14791
  runAsGroup: 14791
  fsGroup: 14791
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "rdmabench.image" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{- define "rdmabench.confined" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
{{- end }}

{{/* What the Jobs' containers have. */}}
{{- define "rdmabench.jobContainer" -}}
{{ include "rdmabench.image" . }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  requests: {cpu: 10m, memory: 64Mi}
securityContext:
  {{- include "rdmabench.confined" . | nindent 2 }}
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: token, mountPath: /etc/rdmabenchd, readOnly: true}
  - {name: scratch, mountPath: /tmp}
{{- end }}

{{- define "rdmabench.jobVolumes" -}}
volumes:
  - name: token
    secret: {secretName: {{ include "rdmabench.secret" . | quote }}, defaultMode: 288}  # 0440
  - {name: scratch, emptyDir: {}}
{{- end }}

{{/* Takes the context, a suffix for the name, and the rules. */}}
{{- define "rdmabench.account" -}}
{{- $name := print (include "rdmabench.name" (first .)) (index . 1) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "rdmabench.metadata" (initial .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "rdmabench.metadata" (initial .) }}
rules:
  {{- last . | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "rdmabench.metadata" (initial .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}
