apiVersion: v1
kind: Service
metadata:
  name: {{ include "leveret.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.service.externalTrafficPolicy }}
  externalTrafficPolicy: {{ . }}
  {{- end }}
  selector: {{- include "leveret.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "leveret.ports" . | fromYaml }}
    - name: {{ $name }}
      port: {{ $port }}
      targetPort: {{ $name }}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "leveret.name" . }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # No pod is ready before the pods have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "leveret.selector" . | nindent 4 }}
  ports:
    - name: cluster
      port: 25672
      targetPort: cluster
    - name: metrics
      port: 15692
      targetPort: metrics
