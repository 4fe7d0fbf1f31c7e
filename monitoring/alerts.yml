# Prometheus alert rules for Leveret. docs/monitoring.md says how to scrape for them.
groups:
  # One rule for each finding of the console. The broker applies the thresholds, and sets the label `severity`.
  # `instance` is left out, so that an alert outlasts a change of leader. Those that wait a minute are for what a
  # restart or a burst also causes for a moment.
  - name: leveret-findings
    rules:
      - alert: LeveretAlarm
        expr: max without (instance) (leveret_findings{kind="alarm"})
        annotations:
          summary: The {{ $labels.resource }} alarm of {{ $labels.node }} blocks publishers
          description: Consumers go on. Drain the longest queues, free some space, or raise the limit.

      - alert: LeveretDescriptors
        expr: max without (instance) (leveret_findings{kind="descriptors"})
        annotations:
          summary: '{{ $labels.node }} is running out of file descriptors'
          description: Nine tenths are in use. Look for a client that leaks connections.

      - alert: LeveretRevocationListExpired
        expr: max without (instance) (leveret_findings{kind="revocation_list_expired"})
        annotations:
          summary: '{{ $labels.node }} refuses clients, since a revocation list has expired'
          description: Renew it. `leveret ctl check_certificate_expiration` on that node names it.

      - alert: LeveretNodeDown
        expr: max without (instance) (leveret_findings{kind="node_down"})
        for: 1m
        annotations:
          summary: The leader cannot reach {{ $labels.node }}
          description: The cluster goes on for as long as most of its nodes are up.

      - alert: LeveretLeaderChanged
        expr: max without (instance) (leveret_findings{kind="leader_changed"})
        annotations:
          summary: '{{ $labels.node }} has taken over as the leader'
          description: Unless an operator has caused it, read the log of the node that led before.

      - alert: LeveretUnroutable
        expr: max without (instance) (leveret_findings{kind="unroutable"})
        annotations:
          summary: Publishes to {{ or $labels.exchange "an exchange" }} reach no queue
          description: The console names their routing keys.

      - alert: LeveretFull
        expr: max without (instance) (leveret_findings{kind="full"})
        annotations:
          summary: '{{ or $labels.queue "A queue" }} is full, and refuses publishes'
          description: Add consumers, or raise its limit.

      - alert: LeveretDeadLettersDropped
        expr: max without (instance) (leveret_findings{kind="dead_letters_dropped"})
        annotations:
          summary: Dead letters of {{ or $labels.queue "a queue" }} are being lost
          description: Bind a queue with room to its dead-letter exchange.

      - alert: LeveretUndelivered
        expr: max without (instance) (leveret_findings{kind="undelivered"})
        annotations:
          summary: Messages could not be delivered
          description: amq.leveret.undelivered keeps them, within its limits. Fix the cause, then replay them.

      - alert: LeveretLinkDown
        expr: max without (instance) (leveret_findings{kind="link_down"})
        for: 1m
        annotations:
          summary: The link of {{ or $labels.link "a shovel or of federation" }} is down
          description: Its messages wait at the source. The console says why it cannot connect.

      - alert: LeveretLinkBlocked
        expr: max without (instance) (leveret_findings{kind="link_blocked"})
        for: 1m
        annotations:
          summary: The link of {{ or $labels.link "a shovel or of federation" }} is blocked
          description: Its destination is full, has an alarm, or has no route for some messages.

      - alert: LeveretDownstreamAway
        expr: max without (instance) (leveret_findings{kind="downstream_away"})
        for: 1m
        annotations:
          summary: '{{ or $labels.queue "A queue" }} holds messages for a downstream that is not connected'
          description: Bring back its federation link, or delete the queue if that broker is gone for good.

      - alert: LeveretPaused
        expr: max without (instance) (leveret_findings{kind="paused"})
        for: 1m
        annotations:
          summary: '{{ or $labels.queue "A queue" }} is paused, and holds messages'
          description: Its consumers get nothing until it is resumed.

      - alert: LeveretHeldByMigration
        expr: max without (instance) (leveret_findings{kind="held_by_migration"})
        annotations:
          summary: 'A migration holds back new messages of {{ or $labels.queue "a queue" }}'
          description: If leveret migrate has stopped, run it again, or end it with --abandon.

      - alert: LeveretNoConsumer
        expr: max without (instance) (leveret_findings{kind="no_consumer"})
        for: 1m
        annotations:
          summary: '{{ or $labels.queue "A queue" }} has messages, but no consumer'
          description: Start its consumer.

      - alert: LeveretDeadLetters
        expr: max without (instance) (leveret_findings{kind="dead_letters"})
        annotations:
          summary: Dead letters wait in {{ or $labels.queue "a queue" }}
          description: Fix the cause, then replay them.

      - alert: LeveretPrefetchFull
        expr: max without (instance) (leveret_findings{kind="prefetch_full"})
        for: 1m
        annotations:
          summary: The consumers of {{ or $labels.queue "a queue" }} are at their prefetch limit
          description: They are stuck, or forget to ack. The console names them.

      - alert: LeveretNotAcking
        expr: max without (instance) (leveret_findings{kind="not_acking"})
        annotations:
          summary: A consumer of {{ or $labels.queue "a queue" }} has stopped acking
          description: It is stuck, forgets to ack, or should renew its lease. The console names it.

      - alert: LeveretFallingBehind
        expr: max without (instance) (leveret_findings{kind="falling_behind"})
        for: 1m
        annotations:
          summary: The consumers of {{ or $labels.queue "a queue" }} are falling behind
          description: Its backlog grows, and is 30 seconds old or more. Add consumers.

      - alert: LeveretNearRetention
        expr: max without (instance) (leveret_findings{kind="near_retention"})
        for: 1m
        annotations:
          summary: Retention is about to overtake a reader of {{ or $labels.queue "a stream" }}
          description: Start or speed up the consumer, or keep more. The console names it.

      - alert: LeveretOvertaken
        expr: max without (instance) (leveret_findings{kind="overtaken"})
        annotations:
          summary: Retention has overtaken a reader of {{ or $labels.queue "a stream" }}
          description: Messages were dropped before it had read them. The console names it.

      - alert: LeveretNearTimeout
        expr: max without (instance) (leveret_findings{kind="near_timeout"})
        annotations:
          summary: A delivery from {{ or $labels.queue "a queue" }} is near its ack timeout
          description: Its consumer should ack or renew its lease, or the timeout is too short.

      - alert: LeveretFailing
        expr: max without (instance) (leveret_findings{kind="failing"})
        annotations:
          summary: A message keeps failing in {{ or $labels.queue "a queue" }}
          description: It has failed three times or more. The console names it.

      - alert: LeveretRedelivering
        expr: max without (instance) (leveret_findings{kind="redelivering"})
        annotations:
          summary: Messages keep coming back to {{ or $labels.queue "a queue" }}
          description: Retry delays would end the loop.

      - alert: LeveretBlockedGroup
        expr: max without (instance) (leveret_findings{kind="blocked_group"})
        for: 1m
        annotations:
          summary: A group is blocked in {{ or $labels.queue "a queue" }}
          description: Its first message waits for a retry, or a consumer has held it for 30 seconds.

      - alert: LeveretMissingIds
        expr: max without (instance) (leveret_findings{kind="missing_ids"})
        annotations:
          summary: Messages reach {{ or $labels.queue "a queue" }} without an id
          description: They are not deduplicated, or get no history in the ledger. Give each a message id.

      - alert: LeveretMisspeltArgument
        expr: max without (instance) (leveret_findings{kind="misspelt_argument"})
        annotations:
          summary: An argument of {{ or $labels.queue $labels.exchange "a queue or an exchange" }} has no effect
          description: It looks like a misspelling. The console says of what.

  # What is no finding, mostly because a broker in that state cannot report it.
  - name: leveret-availability
    rules:
      - alert: LeveretDown
        expr: max by (job) (up{job=~"leveret.*"}) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No node of {{ $labels.job }} answers Prometheus
          description: The broker is down, stopped or out of reach, or it refuses the login of Prometheus.

      - alert: LeveretNodeNotAnswering
        expr: up{job=~"leveret.*"} == 0 and on (job) up == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} does not answer Prometheus'
          description: Other nodes of its cluster do.

      - alert: LeveretNoLeader
        expr: max by (job) (leveret_cluster_has_leader) == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The cluster {{ $labels.job }} has no leader
          description: It serves no client until most of its nodes can reach each other.

      - alert: LeveretNoSpareNode
        expr: |
          max by (job) (
            leveret_cluster_spare_voters == 0
            and leveret_cluster_is_leader == 1
            and rabbitmq_unreachable_cluster_peers_count > 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The loss of one more node would stop the cluster {{ $labels.job }}
          description: Bring back the nodes that are down, or replace them.

      - alert: LeveretLeaderNotScraped
        expr: max by (job) (leveret_cluster_is_leader) == 0 and max by (job) (leveret_cluster_has_leader) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Prometheus does not see the leader of {{ $labels.job }}
          description: Only the leader reports on queues, so their alerts cannot fire. Scrape every node.

      - alert: LeveretNotScraped
        expr: absent(up{job=~"leveret.*"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus has no target for Leveret
          description: These rules expect a job whose name begins with "leveret".

  - name: leveret-mqtt
    rules:
      - alert: LeveretRetainedMessagesNearLimit
        expr: leveret_mqtt_retained_bytes > 0.9 * leveret_mqtt_retained_limit_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: MQTT's retained messages are near their limit, beyond which new ones are refused
          description: Clear the topics that are no longer used, or raise mqtt.retained_max_bytes.

  - name: leveret-audit
    rules:
      - alert: LeveretAuditEntriesDropped
        expr: sum without (instance) (increase(leveret_audit_dropped_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: The audit trail is full, and drops entries before their time
          description: Look for a user who floods it, or raise audit.max_size.
