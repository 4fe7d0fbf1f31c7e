apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "leveret.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
data:
  rabbitmq.conf: |
    cluster_name = {{ include "leveret.name" . }}
    cluster_formation.peer_discovery_backend = k8s
    cluster_formation.target_cluster_size_hint = {{ .Values.replicas }}
    {{- include "leveret.listeners" . | trim | nindent 4 }}
    {{- with .Values.config }}
    {{- . | trim | nindent 4 }}
    {{- end }}
