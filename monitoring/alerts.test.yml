# For `promtool test rules`. crates/leveret/tests/binary/monitoring.rs runs it, and tries the rules on real scrapes too.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a healthy cluster and a healthy single broker raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="leveret", instance="a"}', values: 1x10 }
      - { series: 'up{job="leveret", instance="b"}', values: 1x10 }
      - { series: 'up{job="leveret-single", instance="s"}', values: 1x10 }
      - { series: 'up{job="another", instance="x"}', values: 0x10 }
      - { series: 'leveret_cluster_is_leader{job="leveret", instance="a"}', values: 1x10 }
      - { series: 'leveret_cluster_is_leader{job="leveret", instance="b"}', values: 0x10 }
      - { series: 'leveret_cluster_has_leader{job="leveret", instance="a"}', values: 1x10 }
      - { series: 'leveret_cluster_has_leader{job="leveret", instance="b"}', values: 1x10 }
      - { series: 'leveret_cluster_spare_voters{job="leveret", instance="a"}', values: 0x10 }
      - { series: 'rabbitmq_unreachable_cluster_peers_count{job="leveret", instance="a"}', values: 0x10 }
      - { series: 'leveret_audit_dropped_total{job="leveret", instance="a"}', values: 7x10 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }

  - name: a finding fires once across a change of leader, and ends with the finding
    interval: 15s
    input_series:
      - series: leveret_findings{job="leveret", instance="a", kind="no_consumer", severity="warning", vhost="/", queue="q"}
        values: 1x6 stale
      - series: leveret_findings{job="leveret", instance="b", kind="no_consumer", severity="warning", vhost="/", queue="q"}
        values: _x6 1x4 stale
    alert_rule_test:
      - { alertname: LeveretNoConsumer, eval_time: 45s, exp_alerts: [] }
      - alertname: LeveretNoConsumer
        eval_time: 1m30s
        exp_alerts: &no_consumer
          - exp_labels: { job: leveret, kind: no_consumer, severity: warning, vhost: /, queue: q }
            exp_annotations: { summary: "q has messages, but no consumer", description: Start its consumer. }
      - { alertname: LeveretNoConsumer, eval_time: 2m, exp_alerts: *no_consumer }
      - { alertname: LeveretNoConsumer, eval_time: 3m, exp_alerts: [] }

  - name: a loss fires at once, also from a scrape that names no queue
    interval: 15s
    input_series:
      - { series: 'leveret_findings{job="leveret", instance="a", kind="full", severity="critical"}', values: "2" }
    alert_rule_test:
      - alertname: LeveretFull
        eval_time: 0s
        exp_alerts:
          - exp_labels: { job: leveret, kind: full, severity: critical }
            exp_annotations:
              summary: A queue is full, and refuses publishes
              description: Add consumers, or raise its limit.

  - name: one node is lost, then the majority, and then all
    interval: 1m
    input_series:
      - { series: 'up{job="leveret", instance="a"}', values: 1x19 0x10 }
      - { series: 'up{job="leveret", instance="b"}', values: 0x30 }
      - { series: 'leveret_cluster_is_leader{job="leveret", instance="a"}', values: 1x9 0x9 stale }
      - { series: 'leveret_cluster_has_leader{job="leveret", instance="a"}', values: 1x9 0x9 stale }
      - { series: 'leveret_cluster_spare_voters{job="leveret", instance="a"}', values: 0x19 stale }
      - { series: 'rabbitmq_unreachable_cluster_peers_count{job="leveret", instance="a"}', values: 1x9 2x9 stale }
    promql_expr_test:
      - { expr: &firing 'count by (alertname, severity) (ALERTS{alertstate="firing"})', eval_time: 45s, exp_samples: [] }
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="LeveretNodeNotAnswering", severity="warning"}', value: 1 }
          - { labels: '{alertname="LeveretNoSpareNode", severity="warning"}', value: 1 }
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - { labels: '{alertname="LeveretNodeNotAnswering", severity="warning"}', value: 1 }
          - { labels: '{alertname="LeveretNoLeader", severity="critical"}', value: 1 }
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - { labels: '{alertname="LeveretDown", severity="critical"}', value: 1 }

  - name: only a follower is scraped
    interval: 1m
    input_series:
      - { series: 'up{job="leveret", instance="b"}', values: 1x5 }
      - { series: 'leveret_cluster_is_leader{job="leveret", instance="b"}', values: 0x5 }
      - { series: 'leveret_cluster_has_leader{job="leveret", instance="b"}', values: 1x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LeveretLeaderNotScraped", severity="warning"}', value: 1 }

  - name: the job has another name
    interval: 1m
    input_series:
      - { series: 'up{job="broker", instance="a"}', values: 1x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LeveretNotScraped", severity="warning"}', value: 1 }

  - name: retained messages near their limit
    interval: 1m
    input_series:
      - { series: 'up{job="leveret", instance="a"}', values: 1x10 }
      - { series: 'leveret_mqtt_retained_bytes{job="leveret", instance="a"}', values: 50x2 95x7 }
      - { series: 'leveret_mqtt_retained_limit_bytes{job="leveret", instance="a"}', values: 100x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [] }
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="LeveretRetainedMessagesNearLimit", severity="warning"}', value: 1 }

  - name: dropped audit entries are news for ten minutes
    interval: 1m
    input_series:
      - { series: 'up{job="leveret", instance="a"}', values: 1x20 }
      - { series: 'leveret_audit_dropped_total{job="leveret", instance="a"}', values: 0x4 9x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="LeveretAuditEntriesDropped", severity="warning"}', value: 1 }
      - { expr: *firing, eval_time: 16m, exp_samples: [] }
