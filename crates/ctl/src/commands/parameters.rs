//! Runtime parameters, of a virtual host and global.

use serde_json::{Value, json};

use crate::call::Call;
use crate::cell::Shape;
use crate::command::Action::{List, Run};
use crate::command::Argument::Required;
use crate::command::Command;
use crate::failure::{Exit, IfMissing, Outcome};
use crate::listing::{Listing, items};

const PARAMETER: &str = "parameters/{component}/{vhost}/{name}";
const GLOBAL_PARAMETER: &str = "global-parameters/{name}";
const MISSING: &str = "Parameter does not exist";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "set_parameter",
        about: "Set a parameter of a virtual host to a JSON value",
        takes: &[Required("component"), Required("name"), Required("value")],
        // The value of a shovel or an upstream holds a password, and banners end up in logs.
        banner: "Setting runtime parameter \"{name}\" for component \"{component}\" in vhost \"{vhost}\" ...",
        action: Run(|call| call.put(PARAMETER, json!({"value": call.json("value")?}))),
    },
    Command {
        name: "clear_parameter",
        about: "Delete a parameter of a virtual host",
        takes: &[Required("component"), Required("name")],
        banner: "Clearing runtime parameter \"{name}\" for component \"{component}\" \
                 on vhost \"{vhost}\" ...",
        action: Run(|call| call.delete(PARAMETER).if_missing(Exit::Unavailable, MISSING).map(drop)),
    },
    Command {
        name: "list_parameters",
        about: "List the parameters of a virtual host",
        takes: &[],
        banner: "Listing runtime parameters for vhost \"{vhost}\" ...",
        action: Run(list),
    },
    Command {
        name: "set_global_parameter",
        about: "Set a global parameter to a JSON value",
        takes: &[Required("name"), Required("value")],
        banner: "Setting global runtime parameter \"{name}\" ...",
        action: Run(|call| call.put(GLOBAL_PARAMETER, json!({"value": call.json("value")?}))),
    },
    Command {
        name: "clear_global_parameter",
        about: "Delete a global parameter",
        takes: &[Required("name")],
        banner: "Clearing global runtime parameter \"{name}\" ...",
        action: Run(|call| call.delete(GLOBAL_PARAMETER).if_missing(Exit::Unavailable, MISSING).map(drop)),
    },
    Command {
        name: "list_global_parameters",
        about: "List the global parameters",
        takes: &[],
        banner: "Listing global runtime parameters ...",
        action: List(Listing {
            route: "global-parameters",
            usual: "name value",
            plain: "name",
            shaped: &[("value", "/value", Shape::Document)],
        }),
    },
];

/// The API selects parameters by virtual host only within one component.
fn list(call: &Call) -> Outcome {
    let row = |item: &Value| {
        vec![
            Shape::Plain.cell(&item["component"]),
            Shape::Plain.cell(&item["name"]),
            Shape::Document.cell(&item["value"]),
        ]
    };
    let all = items(call, "parameters")?;
    let rows: Vec<_> = all.iter().filter(|item| item["vhost"] == call.word("vhost")).map(row).collect();
    call.printer.table(&["component", "name", "value"], &rows)
}
