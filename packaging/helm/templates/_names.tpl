{{/* Kubernetes adds 11 characters to a StatefulSet's name for a label, which may have 63. */}}
{{- define "leveret.name" -}}
{{- $name := ternary .Release.Name (printf "%s-leveret" .Release.Name) (contains "leveret" .Release.Name) -}}
{{- if gt (len $name) 52 }}{{ fail (printf "the name %s is over 52 characters: choose a shorter release name" $name) }}{{ end -}}
{{- if not (regexMatch "^[a-z][a-z0-9-]*$" $name) }}{{ fail (printf "a Service cannot be named %s: choose a release name that begins with a letter and has no dot" $name) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "leveret.nodesDomain" -}}
{{ include "leveret.name" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "leveret.secretName" -}}
{{ .Values.auth.existingSecret | default (include "leveret.name" .) }}
{{- end }}

{{- define "leveret.selector" -}}
app.kubernetes.io/name: leveret
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "leveret.labels" -}}
{{ include "leveret.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
