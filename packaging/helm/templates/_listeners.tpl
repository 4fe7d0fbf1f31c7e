{{/* The ports for clients, by name. */}}
{{- define "leveret.ports" -}}
{{- $usual := dict
  "amqp" (list 5672 5671) "http" (list 15672 15671) "mqtt" (list 1883 8883) "stomp" (list 61613 61614)
  "stream" (list 5552 5551) "web_mqtt" (list 15675 15676) "web_stomp" (list 15674 15673) "web_amqp" (list 15678 15677) }}
{{- range concat (list "amqp" "http") .Values.protocols }}
{{- if or (not $.Values.tls.secretName) $.Values.tls.keepPlainPorts }}
{{ replace "_" "-" . }}: {{ first (get $usual .) }}
{{- end }}
{{- if $.Values.tls.secretName }}
{{ replace "_" "-" . }}-tls: {{ last (get $usual .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The lines of rabbitmq.conf that open exactly those ports. */}}
{{- define "leveret.listeners" -}}
{{- if and .Values.tls.verifyClients (not .Values.tls.secretName) }}{{ fail "tls.verifyClients needs tls.secretName" }}{{ end }}
{{- $ports := include "leveret.ports" . | fromYaml }}
{{- if not (hasKey $ports "amqp") }}
listeners.tcp = none
{{- end }}
{{- $secured := list }}
{{- range $name, $port := $ports }}
{{- $protocol := trimSuffix "-tls" $name | replace "-" "_" }}
{{- $transport := ternary "ssl" "tcp" (hasSuffix "-tls" $name) }}
{{- $options := "ssl_options" }}
{{- if or (eq $protocol "http") (hasPrefix "web_" $protocol) }}
{{- $options = printf "%s.%s" (replace "http" "management" $protocol) $transport }}
{{ $options }}.port = {{ $port }}
{{- else }}
{{ trimPrefix "amqp." (printf "%s.listeners" $protocol) }}.{{ $transport }}.default = {{ $port }}
{{- end }}
{{- if eq $transport "ssl" }}{{ $secured = append $secured $options }}{{ end }}
{{- end }}
{{- range uniq $secured }}
{{ . }}.certfile = /etc/leveret-tls/tls.crt
{{ . }}.keyfile = /etc/leveret-tls/tls.key
{{- if and $.Values.tls.verifyClients (ne . "management.ssl") }}
{{ . }}.cacertfile = /etc/leveret-tls/ca.crt
{{ . }}.verify = verify_peer
{{ . }}.fail_if_no_peer_cert = true
{{- end }}
{{- end }}
{{- end }}
