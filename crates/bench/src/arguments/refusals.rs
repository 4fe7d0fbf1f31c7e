//! Which flags go with which workload, protocol and kind of queue. A flag that was silently ignored would put a wrong
//! label on the result.

use anyhow::{Result, ensure};

use super::Arguments;
use crate::plan::{Confirms, Plan};
use crate::protocols::Protocol::{self, Amqp10, Amqp091, Mqtt, Stomp, Stream};
use crate::protocols::mqtt::Version;
use crate::workloads::Workload::{
    AwaitFill, Backlog, Churn, ConfirmStyles, Drain, Fill, Idle, MqttFanout, MqttIdle, Neighbour, Queues,
    Ready, Replay, Seek, StuckConsumer,
};

impl Arguments {
    pub(super) fn check_flags_apply(&self) -> Result<()> {
        let workload = self.workload;
        let has_many_subscribers = matches!(workload, MqttIdle | MqttFanout);
        let flows = !matches!(workload, Churn | Idle | Queues | Ready) && !has_many_subscribers;
        let consumes = flows && !matches!(workload, StuckConsumer | Seek);
        for (flag, given, applies) in [
            ("--producers", self.producers.is_some(), flows && workload != Seek || workload == Churn),
            ("--consumers", self.consumers.is_some(), consumes || workload == Idle || has_many_subscribers),
            ("--rate", self.rate.is_some(), flows && workload != ConfirmStyles),
            ("--confirm", self.confirm.is_some(), flows && workload != ConfirmStyles),
            ("--qos", self.qos.is_some(), consumes),
            ("--multi-ack-every", self.multi_ack_every.is_some(), consumes),
            ("--autoack", self.autoack, consumes),
            ("--pmessages", self.pmessages.is_some(), flows || workload == MqttFanout),
            ("--in-flight", self.in_flight.is_some(), consumes),
            ("--receipts", self.receipts, workload != Neighbour),
            ("--queues", self.queues.is_some(), flows && !workload.needs_stream() || workload == Queues),
            ("--initial-credits", self.initial_credits.is_some(), consumes),
            ("--mqtt-qos", self.mqtt_qos.is_some(), has_many_subscribers),
            ("--filled", self.filled, workload.needs_stream()),
            ("--time", self.time.is_some(), !matches!(workload, Seek | MqttFanout)),
        ] {
            ensure!(applies || !given, "{flag} does not apply to the workload {workload}");
        }
        ensure!(
            self.time.is_none() || self.pmessages.is_none() || matches!(workload, Neighbour | Replay),
            "--time and --pmessages each say when the run ends: give only one"
        );
        let needs_consumer = matches!(workload, Backlog | Drain | ConfirmStyles | Idle | Neighbour | Replay);
        ensure!(!needs_consumer || self.consumers != Some(0), "the workload {workload} needs a consumer");
        let spans_runs = matches!(workload, Fill | AwaitFill | Drain);
        ensure!(
            !spans_runs || self.run_id.is_some(),
            "the workload {workload} needs --run-id, to name its queues"
        );
        Ok(())
    }

    pub(super) fn check_protocol(&self, protocol: Protocol) -> Result<()> {
        let (workload, protocols) = (self.workload, self.workload.protocols());
        let schemes: Vec<_> = protocols.iter().map(|it| format!("{}://", it.schemes()[0])).collect();
        ensure!(
            protocols.contains(&protocol),
            "the workload {workload} does not apply to {protocol}: it needs {}",
            schemes.join(" or ")
        );
        for (flag, given, applies) in [
            ("--receipts", self.receipts, protocol == Amqp091),
            ("--message-ids", self.message_ids, protocol == Amqp091),
            ("--keys", self.keys.is_some(), protocol == Amqp091),
            ("--autoack", self.autoack, protocol != Stream),
            ("--qos", self.qos.is_some(), protocol != Stream),
            ("--confirm 0", self.confirm == Some(0), protocol != Stream),
            ("--flag", self.flag.is_some(), protocol != Stream),
            (
                "--multi-ack-every",
                self.multi_ack_every.is_some(),
                matches!(protocol, Amqp091 | Amqp10 | Stomp),
            ),
            ("--initial-credits", self.initial_credits.is_some(), protocol == Stream),
            ("--queue-type", self.queue_type.is_some(), protocol != Mqtt),
            ("--queue-args", self.queue_args.is_some(), protocol != Mqtt),
            ("--mqtt-version", self.mqtt_version.is_some(), protocol == Mqtt),
        ] {
            ensure!(applies || !given, "{flag} does not apply to {protocol}");
        }
        ensure!(
            self.qos.is_none() || self.mqtt_version != Some(Version::V311),
            "--qos does not apply to MQTT 3.1.1, where the broker alone sets the prefetch"
        );
        Ok(())
    }

    pub(super) fn check_queues(&self, plan: &Plan) -> Result<()> {
        let workload = self.workload;
        ensure!(
            !plan.has_readers() || plan.subscriptions().is_multiple_of(plan.queues),
            "each stream or topic needs as many consumers as the others: make --consumers a multiple of --queues"
        );
        let needs_sessions = plan.protocol == Mqtt && matches!(workload, Backlog | Fill | Drain);
        ensure!(
            !needs_sessions || plan.persistent && plan.confirms != Confirms::Off,
            "with MQTT, the workload {workload} needs QoS 1 and durable sessions"
        );
        if !plan.has_streams() {
            ensure!(
                !workload.needs_stream(),
                "the workload {workload} needs a stream: leave out --queue-type"
            );
            return Ok(());
        }
        ensure!(matches!(plan.protocol, Amqp091 | Stream), "streams need amqp:// or stream:// in the URL");
        ensure!(workload.works_on_streams(), "the workload {workload} does not apply to streams");
        for (flag, given) in [("--receipts", self.receipts), ("--autoack", self.autoack)] {
            ensure!(!given, "{flag} does not apply to streams");
        }
        ensure!(
            plan.consumers == 0 || plan.prefetch > 0,
            "a consumer of a stream needs a prefetch: give --qos"
        );
        Ok(())
    }
}
