apiVersion: v2
name: leveret
description: A message broker that replaces RabbitMQ, alone or as a cluster
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.28.0-0"
