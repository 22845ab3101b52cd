apiVersion: v1
kind: Service
{{ include "rdmabench.metadata" (list . "") }}
spec:
  clusterIP: None
  # A node whose daemon is down stays in the fleet, where it shows as unknown.
  publishNotReadyAddresses: true
  selector:
    {{- include "rdmabench.daemonLabels" . | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.port }}, targetPort: api}
