{{- $name := include "leveret.name" . }}
{{- $running := dig "spec" "replicas" 0 (lookup "apps/v1" "StatefulSet" .Release.Namespace $name) | int }}
{{- if and (lt (int .Values.replicas) $running) (not .Values.nodesAreForgotten) }}
{{- fail (printf "the cluster has %d nodes, and would count the missing ones as failed. Remove them with `rabbitmqctl forget_cluster_node`, and then set nodesAreForgotten=true" $running) }}
{{- end }}
{{- $ordered := ternary ", --ordered" "" (eq .Values.podManagementPolicy "OrderedReady") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  podManagementPolicy: {{ .Values.podManagementPolicy }}
  selector:
    matchLabels: {{- include "leveret.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "leveret.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The pods restart when this changes. The number of replicas is left out, since members need no restart for it.
        checksum/config: {{ print (include "leveret.listeners" .) .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # A service named rabbitmq-node would otherwise set RABBITMQ_NODE_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      affinity:
        podAntiAffinity:
          {{- if eq .Values.podAntiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "leveret.selector" . | nindent 18 }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels: {{- include "leveret.selector" $ | nindent 20 }}
            {{- end }}
      containers:
        - name: leveret
          image: "{{ required "set image.repository to where you have pushed Leveret's image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: RABBITMQ_NODENAME
              value: rabbit@$(POD_NAME).{{ include "leveret.nodesDomain" . }}
            - name: RABBITMQ_DEFAULT_USER
              value: {{ .Values.auth.username | replace "$" "$$" | quote }}
            {{- range $variable, $key := dict "RABBITMQ_DEFAULT_PASS" "password" "RABBITMQ_ERLANG_COOKIE" "cookie" }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef:
                  name: {{ include "leveret.secretName" $ | quote }}
                  key: {{ $key }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $name, $port := include "leveret.ports" . | fromYaml | merge (dict "cluster" 25672 "metrics" 15692) }}
            - name: {{ $name }}
              containerPort: {{ $port }}
            {{- end }}
          # The probes use the control socket, so they need no login and no certificate.
          # Until a pod has caught up, neither an update nor an eviction goes on to the next. That may take a day.
          startupProbe:
            exec:
              command: [rabbitmq-diagnostics, --quiet, check_ready, --caught-up{{ $ordered }}]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 43200
          readinessProbe:
            exec:
              command: [rabbitmq-diagnostics, --quiet, check_ready{{ $ordered }}]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 2
          # It passes without a leader too, since a restart would not bring the other nodes back.
          livenessProbe:
            exec:
              command: [rabbitmq-diagnostics, --quiet, ping]
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    # Without a leader, there is no majority to keep.
                    if rabbitmq-diagnostics --quiet check_running --timeout 10; then
                      rabbitmq-upgrade await_online_quorum_plus_one --timeout {{ sub .Values.terminationGracePeriodSeconds 30 }}
                    fi
                    rabbitmq-upgrade drain --timeout 10
          volumeMounts:
            - name: data
              mountPath: /var/lib/rabbitmq
            - name: config
              mountPath: /etc/rabbitmq
              readOnly: true
            {{- if .Values.tls.secretName }}
            - name: tls
              mountPath: /etc/leveret-tls
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288  # 0440
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
