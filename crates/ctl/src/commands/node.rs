//! Starting, stopping and asking after the node.

use serde_json::Value;

use super::status;
use crate::Method;
use crate::call::Call;
use crate::command::Action::Run;
use crate::command::Argument::{Optional, Setting, Switch};
use crate::command::Command;
use crate::failure::{Failure, Outcome};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "status",
        about: "Show the node's version, alarms, memory, disk space, totals and listeners",
        takes: &[Setting("unit", "gb", "For sizes: bytes, kb, mb, gb or tb")],
        banner: "",
        action: Run(status::show),
    },
    Command {
        name: "ping",
        about: "Check that the process answers, also after stop_app",
        takes: &[],
        banner: "Will ping the node. This only checks that its process answers.",
        action: Run(|call| {
            call.get(status::ROUTE).map_err(Failure::from).and_then(|_| call.printer.remark("Ping succeeded"))
        }),
    },
    Command {
        name: "version",
        about: "Show the version of this command",
        takes: &[],
        banner: "",
        action: Run(|call| {
            call.printer.result(&[env!("CARGO_PKG_VERSION")], &env!("CARGO_PKG_VERSION").into())
        }),
    },
    Command {
        name: "await_startup",
        about: "Wait until the broker serves clients",
        takes: &[],
        banner: "",
        action: Run(await_startup),
    },
    Command {
        name: "wait",
        about: "The same as await_startup",
        takes: &[Optional("pidfile"), Setting("pid", "", "Ignored, as is the file")],
        banner: "Waiting for the broker to start ...",
        action: Run(await_startup),
    },
    Command {
        name: "stop_app",
        about: "Close the messaging ports and connections and the data directory, but keep the process",
        takes: &[],
        banner: "Stopping the broker ...",
        action: Run(|call| call.change(Method::POST, "control/stop-app", Value::Null)),
    },
    Command {
        name: "start_app",
        about: "Start the broker again after stop_app",
        takes: &[],
        banner: "Starting the broker ...",
        action: Run(|call| call.change(Method::POST, "control/start-app", Value::Null)),
    },
    Command {
        name: "shutdown",
        about: "Stop the broker and end its process",
        takes: &[
            Switch("wait", "Return only when it has ended (the default)"),
            Switch("no-wait", "Return once its data is safe"),
        ],
        banner: "Shutting down the node ...",
        action: Run(|call| {
            request_shutdown(call)
                .and_then(|()| if call.switch("no-wait") { Ok(()) } else { await_end(call) })
        }),
    },
    Command {
        name: "stop",
        about: "The same as shutdown",
        takes: &[Optional("pidfile"), Switch("idempotent", "Succeed also if no broker is running")],
        banner: "Stopping and halting the node ...",
        action: Run(stop),
    },
];

fn await_startup(call: &Call) -> Outcome {
    // The second request checks the login, so that a wrong password does not pass for a success.
    let refusal = || match call.get("health/checks/virtual-hosts") {
        Err(error) if error.is_temporary() => Ok(Some(error.to_string())),
        answer => answer.map(|_| None),
    };
    call.wait("the broker did not start in time", || {
        call.why_not_ready()?.map_or_else(refusal, |reason| Ok(Some(reason)))
    })
}

fn stop(call: &Call) -> Outcome {
    if call.switch("idempotent") && call.get(status::ROUTE).is_err_and(|error| error.is_absent()) {
        return call.printer.remark("The node is not running");
    }
    request_shutdown(call).and_then(|()| await_end(call))
}

fn request_shutdown(call: &Call) -> Outcome {
    // The first answer says that all is on disk. The process may end before it has sent the second.
    call.change(Method::POST, "control/stop-app", Value::Null)?;
    match call.client.send(Method::POST, &call.route("control/shutdown"), &Value::Null) {
        Err(error) if !error.is_absent() => Err(error.into()),
        _ => Ok(()),
    }
}

fn await_end(call: &Call) -> Outcome {
    call.wait("the broker did not end in time", || match call.get(status::ROUTE) {
        // A supervisor may have started the next process already.
        Ok(status) => Ok((status["running"] != true).then(|| "it is as after stop_app".into())),
        Err(error) if error.is_absent() => Ok(None),
        Err(error) => Err(error),
    })
}
