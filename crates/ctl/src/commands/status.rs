//! The report of `status`, with `rabbitmqctl`'s headings.

use serde_json::Value;

use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::text::plain;

pub(super) const ROUTE: &str = "control/status";

/// Writes bytes in the unit that `--unit` names.
pub(super) fn in_unit<'a>(call: &Call<'a>) -> Result<impl Fn(f64) -> String + use<'a>, Failure> {
    let unit = call.word("unit");
    let symbol = match unit {
        "bytes" => "",
        "megabytes" => "mb",
        "gigabytes" => "gb",
        symbol => symbol,
    };
    let unit_bytes = leveret_config::parse_size(&format!("1{symbol}"))
        .map_err(|_| Failure::usage(format!("the unit must be bytes, kb, mb, gb or tb, not \"{unit}\"")))?;
    Ok(move |bytes: f64| format!("{} {unit}", (bytes / unit_bytes as f64 * 1e4).round() / 1e4))
}

pub(super) fn show(call: &Call) -> Outcome {
    let (in_unit, status) = (in_unit(call)?, call.get(ROUTE)?);
    let field = |label: &str, pointer: &str| {
        status.pointer(pointer).map(|value| format!("{label}: {}", plain(value)))
    };
    let size = |label: &str, pointer: &str| {
        Some(format!("{label}: {}", in_unit(status.pointer(pointer)?.as_f64()?)))
    };
    let list = |name: &str, line: fn(&Value) -> String| match status[name].as_array() {
        Some(items) if !items.is_empty() => items.iter().map(|item| Some(line(item))).collect(),
        _ => vec![Some("(none)".to_owned())],
    };
    let sections = [
        (
            "Runtime",
            vec![
                field("OS PID", "/pid"),
                field("Uptime (seconds)", "/uptime"),
                field("Is running?", "/running"),
                field("Clients are refused", "/refusal"),
                field("Is under maintenance?", "/is_under_maintenance"),
                // Ansible and Puppet read this line, and Puppet takes the first number after the word RabbitMQ.
                field("RabbitMQ version", "/rabbitmq_version"),
                field("Leveret version", "/product_version"),
                field("Node name", "/node"),
                field("Cluster name", "/cluster_name"),
            ],
        ),
        ("Plugins", list("active_plugins", |name| format!(" * {}", plain(name)))),
        ("Data directory", vec![field("Node data directory", "/data_directory")]),
        ("Alarms", list("alarms", alarm)),
        (
            "Memory",
            vec![
                size("Total memory used", "/memory/total/rss"),
                size("Memory high watermark", "/vm_memory_high_watermark_limit"),
            ],
        ),
        (
            "Free Disk Space",
            vec![
                size("Low free disk space watermark", "/disk_free_limit"),
                size("Free disk space", "/disk_free"),
            ],
        ),
        (
            "Totals",
            vec![
                field("Connection count", "/totals/connection_count"),
                field("Queue count", "/totals/queue_count"),
                field("Virtual host count", "/totals/virtual_host_count"),
            ],
        ),
        ("Listeners", list("listeners", listener)),
    ];
    let mut lines = Vec::new();
    for (heading, section) in sections.into_iter().filter(|(_, section)| section.iter().any(Option::is_some))
    {
        lines.extend([String::new(), heading.to_owned(), String::new()]);
        lines.extend(section.into_iter().flatten());
    }
    call.printer.remark(&format!("Status of node {} ...", plain(&status["node"])))?;
    call.printer.result(&lines[1..], &status)
}

fn alarm(alarm: &Value) -> String {
    format!("Resource limit alarm: {}", plain(&alarm["resource"]))
}

pub(super) fn listener(listener: &Value) -> String {
    let [interface, port, protocol] = ["interface", "port", "protocol"].map(|name| plain(&listener[name]));
    format!(
        "Interface: {interface}, port: {port}, protocol: {protocol}, purpose: {}",
        plain(&listener["purpose"])
    )
}
