{{- if not .Values.auth.existingSecret }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace (include "leveret.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "leveret.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
  annotations:
    # The volumes outlast an uninstallation, and the account on them has this password.
    helm.sh/resource-policy: keep
# A tool that renders the chart without asking Kubernetes makes new values each time. They must be refused, since
# pods with different cookies cannot talk to each other.
immutable: true
data:
  password: {{ $known.password | default (randAlphaNum 32 | b64enc) | quote }}
  cookie: {{ $known.cookie | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
