{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if not .Values.rdma.privileged }}
  {{- $resources = merge $resources (dict "limits" (dict (include "rdmabench.resource" .) 1)) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "rdmabench.metadata" (list . "") }}
spec:
  selector:
    matchLabels:
      {{- include "rdmabench.daemonLabels" . | nindent 6 }}
  # Daemons of two versions may refuse each other, and a Pending pod would stall a slower update.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels:
        {{- include "rdmabench.daemonLabels" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: rdmabenchd
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      serviceAccountName: {{ include "rdmabench.name" . }}
      {{- include "rdmabench.pod" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.history.hostPath }}
      # The kubelet makes a host's directory for root, and fsGroup does not reach it.
      initContainers:
        - name: own-history
          {{- include "rdmabench.image" . | nindent 10 }}
          command: [sh, -ec, "chown 0:0 /history; chmod 700 /history; chown 14791:14791 /history"]
          resources:
            {{- toYaml (.Values.resources | default dict) | nindent 12 }}
          securityContext:
            {{- include "rdmabench.confined" . | nindent 12 }}
            runAsNonRoot: false
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: history, mountPath: /history}
      {{- end }}
      containers:
        - name: rdmabenchd
          {{- include "rdmabench.image" . | nindent 10 }}
          # No shell may come between the runtime and the daemon: it would lose IPC_LOCK.
          args: [--config=/etc/rdmabenchd/rdmabenchd.conf, "--host-name=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # For the client, under `kubectl exec`.
            - {name: RDMABENCH_HOST, value: localhost}
          ports:
            - {name: api, containerPort: {{ .Values.port }}}
          # /healthz needs no token and no RDMA. The kubelet verifies no certificate.
          startupProbe:
            httpGet: &health {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 5, failureThreshold: 6}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml $resources | nindent 12 }}
          securityContext:
            {{- if .Values.rdma.privileged }}
            readOnlyRootFilesystem: true
            privileged: true
            {{- else }}
            {{- include "rdmabench.confined" . | nindent 12 }}
            # IPC_LOCK lifts the memlock limit. The daemon never holds SYS_NICE, but without it the
            # runtime's seccomp profile refuses mbind, which puts buffers near the NIC.
            capabilities: {drop: [ALL], add: [IPC_LOCK, SYS_NICE]}
            {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/rdmabenchd, readOnly: true}
            - {name: history, mountPath: /var/lib/rdmabenchd}
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.rdma.privileged }}
            - {name: devices, mountPath: /dev/infiniband}
            {{- end }}
      volumes:
        - name: settings
          projected:
            defaultMode: 288  # 0440
            sources:
              - configMap: {name: {{ include "rdmabench.name" . }}}
              - secret: {name: {{ include "rdmabench.secret" . | quote }}}
        - name: history
          {{- with .Values.history.hostPath }}
          hostPath:
            path: {{ printf "%s/%s/%s" . $.Release.Namespace $.Release.Name | clean | quote }}
            type: DirectoryOrCreate
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: scratch, emptyDir: {}}
        {{- if .Values.rdma.privileged }}
        # The pod also starts on a node whose NICs are gone, and sees those that come later.
        - name: devices
          hostPath: {path: /dev/infiniband, type: DirectoryOrCreate}
        {{- end }}
