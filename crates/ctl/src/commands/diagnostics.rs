//! The commands of `rabbitmq-diagnostics` that show one part of `status`.

use serde_json::{Value, json};

use super::{cluster, status};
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
        name: "is_booting",
        about: "Say whether the node has started, and waits for its cluster. It succeeds either way",
        takes: &[],
        banner: "Asking the node for its boot status ...",
        action: Run(is_booting),
    },
    Command {
        name: "listeners",
        about: "List the ports that the node listens on",
        takes: &[],
        banner: "Asking the node to report its protocol listeners ...",
        action: Run(listeners),
    },
    Command {
        name: "alarms",
        about: "List the alarms of all nodes. Unlike check_alarms, it succeeds if there are some",
        takes: &[],
        banner: "Asking the node to report any known resource alarms ...",
        action: Run(alarms),
    },
    Command {
        name: "certificates",
        about: "List the certificates that the listeners use now, with those of their authorities",
        takes: &[],
        banner: "Certificates of the node ...",
        action: Run(certificates),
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

fn is_booting(call: &Call) -> Outcome {
    let status = call.get(status::ROUTE)?;
    let is_booting = status["running"] == true && !status["refusal"].is_null();
    let state = if is_booting { "is booting" } else { "is fully booted (check with is_running), or stopped" };
    let message = format!("The broker on node {} {state}", plain(&status["node"]));
    call.printer.result(&[&message], &json!({"result": is_booting, "message": message}))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn listeners(call: &Call) -> Outcome {
    let status = call.get(status::ROUTE)?;
    let (node, listeners) = (&status["node"], &status["listeners"]);
    let mut lines: Vec<_> = items(listeners).map(status::listener).collect();
    if lines.is_empty() {
        lines.push(format!("Node {} reported no listeners", plain(node)));
    }
    call.printer.result(&lines, &json!({"result": "ok", "node": node, "listeners": listeners}))
}

/// An alarm on any node blocks this node's publishers. The lines and the fields are RabbitMQ's.
fn alarms(call: &Call) -> Outcome {
    let status = call.get(status::ROUTE)?;
    let own = plain(&status["node"]);
    let line = |resource: &Value, node: &Value| {
        let kind = if resource == "disk" { "Free disk space" } else { "Memory" };
        format!("{kind} alarm on node {}", plain(node))
    };
    let local: Vec<_> = items(&status["alarms"]).map(|it| line(&it["resource"], &it["node"])).collect();
    let cluster = if status["running"] == true { call.get("cluster")? } else { Value::Null };
    let others = cluster::nodes(&cluster).filter(|node| node["name"] != status["node"]);
    let global: Vec<_> =
        others.flat_map(|node| items(&node["alarms"]).map(|it| line(it, &node["name"]))).collect();
    if local.is_empty() && global.is_empty() {
        let line = format!("Node {own} reported no alarms, local or clusterwide");
        return call.printer.result(&[line], &json!({"result": "ok", "node": own, "alarms": []}));
    }
    let message = format!("Node {own} reported alarms");
    let fields = json!({"result": "ok", "local": local, "global": global, "message": message});
    call.printer.result(&[local, global].concat(), &fields)
}

fn certificates(call: &Call) -> Outcome {
    let certificates = call.get("control/certificates")?;
    let line = |it: &Value| {
        let [file, subject, issuer, end] =
            ["file", "subject", "issuer", "valid_until"].map(|name| plain(&it[name]));
        format!("File: {file}, subject: {subject}, issuer: {issuer}, valid until: {end}")
    };
    call.printer.result(&Vec::from_iter(items(&certificates).map(line)), &certificates)
}
