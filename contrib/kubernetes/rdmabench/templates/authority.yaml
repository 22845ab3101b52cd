{{- /* Prometheus verifies the daemons by this ConfigMap, which the Job fills in. */}}
{{- if include "rdmabench.scraped" . }}
{{- $name := include "rdmabench.name" . }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list (print $name "-authority")) "verbs" (list "patch")) }}
{{- $paths := list (printf "/api/v1/namespaces/%s/configmaps/%s-authority" .Release.Namespace $name) }}
{{- range $value, $version := dict "podMonitor" "v1" "scrapeConfig" "v1alpha1" }}
  {{- if get $.Values.prometheus $value }}
    {{- $resource := print (lower $value) "s" }}
    {{- $rules = append $rules (dict "apiGroups" (list "monitoring.coreos.com") "resources" (list $resource) "resourceNames" (list $name) "verbs" (list "patch")) }}
    {{- $paths = append $paths (printf "/apis/monitoring.coreos.com/%s/namespaces/%s/%s/%s" $version $.Release.Namespace $resource $name) }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "rdmabench.metadata" (list . "-authority") }}
---
{{ include "rdmabench.account" (list . "-authority" $rules) }}
---
apiVersion: batch/v1
kind: Job
{{ include "rdmabench.metadata" (list . "-authority") }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-authority
      {{- include "rdmabench.pod" . | nindent 6 }}
      containers:
        - name: authority
          command: [bash, -c, {{ .Files.Get "files/publish-authority.sh" | toJson }}, publish-authority]
          args: {{ toJson $paths }}
          {{- include "rdmabench.jobContainer" . | nindent 10 }}
      {{- include "rdmabench.jobVolumes" . | nindent 6 }}
{{- end }}
