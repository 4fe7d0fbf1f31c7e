# docs/kubernetes.md explains these.

image:
  # Required. No public registry has the image: build it, and push it to your own.
  repository: ""
  # The chart's appVersion, unless it is set.
  tag: ""
  # Such as sha256:…, to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry-login}].
  pullSecrets: []

# 1, or 3 to 9. An even number survives no more failures than the odd one below it.
replicas: 3
# The chart refuses to lower the replicas without this, since the nodes must be removed from the cluster first.
nodesAreForgotten: false
# Parallel or OrderedReady. Kubernetes does not let it change after the installation.
podManagementPolicy: Parallel
clusterDomain: cluster.local

auth:
  # The first administrator. Like the password, it counts only when the volumes are new,
  # and not if `config` loads definitions.
  username: admin
  # A Secret with the keys `password` and `cookie`. Without it, the chart makes one.
  existingSecret: ""

tls:
  # A Secret with tls.crt and tls.key. It turns TLS on for every protocol and the console.
  secretName: ""
  # Keeps the ports without TLS open beside those with it.
  keepPlainPorts: false
  # Messaging clients must show a certificate of the authority in that Secret's ca.crt.
  verifyClients: false

# Protocols besides AMQP: mqtt, stomp, stream, web_mqtt, web_stomp, web_amqp.
protocols: []

# Further lines of rabbitmq.conf. Keep passwords out of it: write $(NAME), and set NAME from a Secret in extraEnv.
config: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

persistence:
  size: 10Gi
  # The cluster's default class, unless it is set.
  storageClass: ""

resources:
  requests:
    cpu: 500m
    memory: 2Gi
  # The memory alarm follows this limit.
  limits:
    memory: 2Gi

service:
  type: ClusterIP
  annotations: {}
  # A LoadBalancer exposes the console too. These addresses, in CIDR notation, are then the only ones to reach it.
  loadBalancerSourceRanges: []
  # With Local, a LoadBalancer or a NodePort passes on the clients' own addresses.
  externalTrafficPolicy: ""

# `required` keeps the pods on different machines. `preferred` lets them share one, and so its failure.
podAntiAffinity: required
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
serviceAccountName: ""
# A pod waits for 30 s less than this until the cluster can do without it.
terminationGracePeriodSeconds: 120

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
