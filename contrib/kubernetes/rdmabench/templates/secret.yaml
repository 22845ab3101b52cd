{{- if not .Values.token.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "rdmabench.name" .) -}}
apiVersion: v1
kind: Secret
{{ include "rdmabench.metadata" (list . "") }}
data:
  {{- range list "token" "read-token" }}
  {{ . }}: {{ dig "data" . (randAlphaNum 48 | b64enc) $kept | quote }}
  {{- end }}
{{- end }}
