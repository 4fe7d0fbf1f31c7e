//! The health checks of `rabbitmq-diagnostics`, which containers and probes call by name.

use std::io;
use std::net::{IpAddr, Ipv6Addr, TcpStream, ToSocketAddrs};

use super::{cluster, status};
use crate::call::{Call, USUAL_TIMEOUT};
use crate::command::Action::Run;
use crate::command::Argument::{LetterSetting, Optional, Required, Setting, Switch};
use crate::command::Command;
use crate::failure::{Exit, Failure, Outcome};
use crate::text::plain;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "check_running",
        about: "Fail unless the broker serves clients",
        takes: &[],
        banner: "",
        action: Run(|call| ask(call, "virtual-hosts", "The broker is running")),
    },
    Command {
        name: "check_ready",
        about: "Fail unless this node serves clients, and is not drained",
        takes: &[
            Switch("ordered", "Also pass while it waits for a later pod of a StatefulSet with OrderedReady"),
            Switch("caught-up", "Also fail while it has no vote, or is far behind the leader"),
        ],
        banner: "",
        action: Run(check_ready),
    },
    Command {
        name: "check_if_metadata_store_is_initialized",
        about: "The same as check_running",
        takes: &[],
        banner: "",
        action: Run(|call| ask(call, "metadata-store/initialized", "The metadata store is initialized")),
    },
    Command {
        name: "check_if_metadata_store_is_initialized_with_data",
        about: "The same as check_running",
        takes: &[],
        banner: "",
        action: Run(|call| {
            ask(call, "metadata-store/initialized/with-data", "The metadata store is initialized")
        }),
    },
    Command {
        name: "check_for_quorum_queues_without_an_elected_leader",
        about: "The same as check_running: all queues have the cluster's leader",
        takes: &[Optional("pattern"), Switch("across-all-vhosts", "Ignored")],
        banner: "",
        action: Run(|call| {
            ask(call, "quorum-queues-without-elected-leaders/all-vhosts", "All queues have a leader")
        }),
    },
    Command {
        name: "check_virtual_hosts",
        about: "The same as check_running: virtual hosts run whenever the broker does",
        takes: &[],
        banner: "",
        action: Run(|call| ask(call, "virtual-hosts", "All virtual hosts are running")),
    },
    Command {
        name: "check_local_alarms",
        about: "Fail under a memory or disk alarm on this node",
        takes: &[],
        banner: "",
        action: Run(check_alarms),
    },
    Command {
        name: "check_alarms",
        about: "Fail under an alarm on any node",
        takes: &[],
        banner: "",
        action: Run(|call| ask(call, "alarms", "No alarm is set")),
    },
    Command {
        name: "check_if_node_is_quorum_critical",
        about: "Fail if the cluster would have no majority without this node",
        takes: &[],
        banner: "",
        action: Run(|call| ask(call, "node-is-quorum-critical", "No majority depends on this node")),
    },
    Command {
        name: "node_health_check",
        about: "The same as check_running and check_local_alarms together",
        takes: &[],
        banner: "",
        action: Run(|call| {
            call.get("health/checks/virtual-hosts")?;
            check_alarms(call)
        }),
    },
    Command {
        name: "check_port_listener",
        about: "Fail unless the broker listens on the port",
        takes: &[Required("port")],
        banner: "",
        action: Run(|call| {
            call.number::<u16>("port")?;
            ask(call, "port-listener/{port}", "The broker listens on port {port}")
        }),
    },
    Command {
        name: "check_protocol_listener",
        about: "Fail unless the broker listens for the protocol, such as amqp, amqps, mqtt, stomp or http",
        takes: &[Required("protocol")],
        banner: "",
        action: Run(|call| ask(call, "protocol-listener/{protocol}", "The broker listens for {protocol}")),
    },
    Command {
        name: "check_certificate_expiration",
        about: "Fail if a listener's certificate ends soon, or a revocation list that clients need has expired",
        takes: &[
            Setting("within", "1", "How many units are soon"),
            Setting("unit", "weeks", "days, weeks, months or years"),
        ],
        banner: "",
        action: Run(|call| {
            ask(call, "certificate-expiration/{within}/{unit}", "No certificate ends within {within} {unit}")
        }),
    },
    Command {
        name: "check_port_connectivity",
        about: "Fail unless the broker runs, and each of its ports takes a connection",
        takes: &[LetterSetting('a', "address", "The address to connect to, in place of each listener's own")],
        banner: "",
        action: Run(check_port_connectivity),
    },
];

/// `check` is one of the API's health checks.
pub(super) fn ask(call: &Call, check: &str, if_passed: &str) -> Outcome {
    let answer = call.get(&format!("health/checks/{check}"))?;
    call.printer.result(&[call.fill(if_passed)], &answer)
}

fn check_ready(call: &Call) -> Outcome {
    let check = if call.switch("ordered") { "ready-for-ordered-start" } else { "ready-to-serve-clients" };
    let answer = call.get(&format!("health/checks/{check}"))?;
    if call.switch("caught-up") {
        let (own, cluster) = (call.get(status::ROUTE)?["node"].take(), call.get("cluster")?);
        let is_caught_up =
            cluster::nodes(&cluster).any(|node| node["name"] == own && node["caught_up"] == true);
        let awaits_later_pod = call.switch("ordered") && cluster["leader"].is_null();
        if !is_caught_up && !awaits_later_pod {
            return Err(Failure::new(Exit::Unavailable, "this node has not caught up yet"));
        }
    }
    call.printer.result(&["The node is ready"], &answer)
}

fn check_alarms(call: &Call) -> Outcome {
    ask(call, "local-alarms", "No alarm is set")
}

fn check_port_connectivity(call: &Call) -> Outcome {
    for listener in call.get(status::ROUTE)?["listeners"].as_array().into_iter().flatten() {
        // An interface means something only on the broker's machine.
        let interface = plain(&listener["interface"]).parse().ok().filter(|_| call.client.is_local());
        let host = match (call.optional("address"), interface) {
            (Some(address), _) if address.parse::<Ipv6Addr>().is_ok() => format!("[{address}]"),
            (Some(address), _) => address.to_owned(),
            (_, Some(IpAddr::V4(address))) if !address.is_unspecified() => address.to_string(),
            (_, Some(IpAddr::V6(address))) if !address.is_unspecified() => format!("[{address}]"),
            _ => call.client.host().to_owned(),
        };
        let place = format!("{host}:{}", listener["port"]);
        connect(call, &place).map_err(|cause| {
            Failure::new(Exit::Unavailable, format!("cannot connect to {place}: {cause}"))
        })?;
    }
    // A stopped broker has no AMQP port that could fail.
    ask(call, "virtual-hosts", "Each of the broker's ports takes a connection")
}

fn connect(call: &Call, place: &str) -> io::Result<()> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in place.to_socket_addrs()? {
        let timeout = call.timeout.unwrap_or(USUAL_TIMEOUT);
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout).map(drop));
    }
    outcome
}
