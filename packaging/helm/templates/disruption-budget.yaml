{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "leveret.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "leveret.selector" . | nindent 6 }}
{{- end }}
