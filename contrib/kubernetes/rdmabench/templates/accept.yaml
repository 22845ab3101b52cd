{{- if .Values.accept.minHosts -}}
apiVersion: batch/v1
kind: Job
{{ include "rdmabench.metadata" (list . (printf "-accept-%d" .Release.Revision)) }}
spec:
  # A failure is a verdict, which another try must not replace.
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- include "rdmabench.labels" . | nindent 8 }}
        app.kubernetes.io/component: accept
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "rdmabench.pod" . | nindent 6 }}
      containers:
        - name: accept
          command:
            - rdmabench
            - accept
            - --via={{ include "rdmabench.url" . }}
            - --min-hosts={{ .Values.accept.minHosts }}
          args: {{ toJson .Values.accept.args }}
          {{- include "rdmabench.jobContainer" . | nindent 10 }}
      {{- include "rdmabench.jobVolumes" . | nindent 6 }}
{{- end }}
