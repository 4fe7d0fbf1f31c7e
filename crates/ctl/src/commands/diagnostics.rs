//! The commands of `rabbitmq-diagnostics` that show one part of `status`.

use serde_json::{Value, json};

use super::status;
use crate::call::Call;
use crate::command::Action::Run;
use crate::command::Argument::Setting;
use crate::command::Command;
use crate::failure::Outcome;
use crate::text::plain;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "server_version",
        about: "Show the version of RabbitMQ that the broker stands in for",
        takes: &[],
        banner: "Asking the node for its RabbitMQ version ...",
        action: Run(|call| {
            let version = call.get(status::ROUTE)?["rabbitmq_version"].take();
            call.printer.result(&[plain(&version)], &json!({"result": "ok", "value": version}))
        }),
    },
    Command {
        name: "is_running",
        about: "Say whether the broker serves clients. Unlike check_running, it succeeds either way",
        takes: &[],
        banner: "Asking the node for its status ...",
        action: Run(is_running),
    },
    Command {
        name: "listeners",
        about: "List the ports that the node listens on",
        takes: &[],
        banner: "Asking the node to report its protocol listeners ...",
        action: Run(|call| show_list(call, "listeners", status::listener)),
    },
    Command {
        name: "alarms",
        about: "List the node's alarms. Unlike check_local_alarms, it succeeds if there are some",
        takes: &[],
        banner: "Asking the node to report any known resource alarms ...",
        action: Run(|call| show_list(call, "alarms", status::alarm)),
    },
    Command {
        name: "memory_breakdown",
        about: "Show the memory in use. Leveret does not count it by kind, so all is other_system",
        takes: &[Setting("unit", "gb", "bytes, kb, mb, gb or tb")],
        banner: "Reporting memory breakdown on the node ...",
        action: Run(memory_breakdown),
    },
];

fn memory_breakdown(call: &Call) -> Outcome {
    let in_unit = status::in_unit(call)?;
    let bytes = call.get(status::ROUTE)?["memory"]["total"]["rss"].take();
    let line = format!("other_system: {} (100.0%)", in_unit(bytes.as_f64().unwrap_or_default()));
    call.printer.result(&[line], &json!({"other_system": {"bytes": bytes, "percentage": 100.0}}))
}

fn is_running(call: &Call) -> Outcome {
    let status = call.get(status::ROUTE)?;
    let is_running = status["running"] == true && status["refusal"].is_null();
    let state = if is_running { "is fully booted and running" } else { "is not running" };
    let message = format!("The broker on node {} {state}", plain(&status["node"]));
    call.printer.result(&[&message], &json!({"result": is_running, "message": message}))
}

fn show_list(call: &Call, field: &str, line: fn(&Value) -> String) -> Outcome {
    let status = call.get(status::ROUTE)?;
    let mut lines: Vec<_> = status[field].as_array().into_iter().flatten().map(line).collect();
    if lines.is_empty() {
        lines.push(format!("Node {} reported no {field}", plain(&status["node"])));
    }
    call.printer.result(&lines, &json!({"result": "ok", "node": status["node"], field: status[field]}))
}
