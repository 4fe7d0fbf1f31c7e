# An example for Prometheus. docs/monitoring.md explains it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each cluster or single broker. The rules expect its name to begin with "leveret".
  - job_name: leveret
    metrics_path: /metrics/per-object
    basic_auth:
      username: prometheus
      password_file: leveret-password
    static_configs:
      # Every node by its own address, and not through a load balancer.
      - targets: ["mq-a:15692", "mq-b:15692", "mq-c:15692"]
