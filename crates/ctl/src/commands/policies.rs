//! Policies and operator policies.

use serde_json::{Value, json};

use crate::call::Call;
use crate::cell::Shape;
use crate::command::Action::{self, List, Run};
use crate::command::Argument::{self, Required, Setting, Switch};
use crate::command::Command;
use crate::failure::{Exit, IfMissing, Outcome};
use crate::listing::Listing;
use crate::{Method, Route};

pub(super) const FORCE: Argument = Switch(
    "force",
    "Even if a policy takes away a dead-letter exchange, an alternate exchange or a queue's overflow",
);
const POLICY: &[Argument] = &[
    Required("name"),
    Required("pattern"),
    Required("definition"),
    Setting("priority", "0", "Of the policies that match, the highest applies"),
    Setting("apply-to", "all", "all, exchanges, queues, classic_queues, quorum_queues or streams"),
    FORCE,
];

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "set_policy",
        about: "Apply a JSON definition to the queues and exchanges whose names match a pattern",
        takes: POLICY,
        banner: "Setting policy \"{name}\" for pattern \"{pattern}\" to \"{definition}\" with priority \
                 \"{priority}\" for vhost \"{vhost}\" ...",
        action: Run(|call| set(call, "policies/{vhost}/{name}")),
    },
    Command {
        name: "clear_policy",
        about: "Delete a policy",
        takes: &[Required("name")],
        banner: "Clearing policy \"{name}\" on vhost \"{vhost}\" ...",
        action: Run(|call| clear(call, "policies/{vhost}/{name}")),
    },
    Command {
        name: "list_policies",
        about: "List the policies of a virtual host",
        takes: &[],
        banner: "Listing policies for vhost \"{vhost}\" ...",
        action: list("policies/{vhost}"),
    },
    Command {
        name: "set_operator_policy",
        about: "Set limits on queues that neither policies nor clients can loosen",
        takes: POLICY,
        banner: "Setting operator policy override \"{name}\" for pattern \"{pattern}\" to \"{definition}\" \
                 with priority \"{priority}\" for vhost \"{vhost}\" ...",
        action: Run(|call| set(call, "operator-policies/{vhost}/{name}")),
    },
    Command {
        name: "clear_operator_policy",
        about: "Delete an operator policy",
        takes: &[Required("name")],
        banner: "Clearing operator policy \"{name}\" on vhost \"{vhost}\" ...",
        action: Run(|call| clear(call, "operator-policies/{vhost}/{name}")),
    },
    Command {
        name: "list_operator_policies",
        about: "List the operator policies of a virtual host",
        takes: &[],
        banner: "Listing operator policy overrides for vhost \"{vhost}\" ...",
        action: list("operator-policies/{vhost}"),
    },
];

const fn list(route: &'static str) -> Action {
    List(Listing {
        route,
        usual: "vhost name pattern apply-to definition priority",
        plain: "vhost name pattern apply-to priority",
        shaped: &[("definition", "/definition", Shape::Document)],
    })
}

fn set(call: &Call, route: &str) -> Outcome {
    let policy = json!({
        "pattern": call.word("pattern"),
        "definition": call.json("definition")?,
        "priority": call.number::<i64>("priority")?,
        "apply-to": call.word("apply-to"),
    });
    let changes = preview(call, Method::POST, call.route(&format!("{route}/preview")), &policy);
    let target = call.route(route).query("force", if call.switch("force") { "true" } else { "false" });
    if call.client.send(Method::PUT, &target, &policy).allow_missing()?.is_none() {
        return Err(call.name_the_missing(route));
    }
    changes.iter().try_for_each(|line| call.printer.remark(line))
}

/// A line for each queue or exchange that gains or loses a setting. If the preview is refused, the change
/// will be too, and says why.
fn preview(call: &Call, method: Method, route: Route, body: &Value) -> Vec<String> {
    let preview = call.client.send(method, &route.query("all", "true"), body).unwrap_or_default();
    preview["affected"].as_array().into_iter().flatten().filter_map(describe).collect()
}

fn describe(affected: &Value) -> Option<String> {
    let describe_change = |change: &Value| {
        let key = change["key"].as_str().unwrap_or_default();
        match (&change["before"], &change["after"]) {
            (Value::Null, after) => format!("gains {key} = {after}"),
            (before, Value::Null) => format!("loses {key} = {before}"),
            (before, after) => format!("changes {key} from {before} to {after}"),
        }
    };
    let changes: Vec<_> = affected["changes"].as_array()?.iter().map(describe_change).collect();
    let (kind, name) = (affected["kind"].as_str()?, affected["name"].as_str()?);
    (!changes.is_empty()).then(|| format!("{kind} '{name}' {}", changes.join(", ")))
}

fn clear(call: &Call, route: &str) -> Outcome {
    let changes = preview(call, Method::GET, call.route(&format!("{route}/preview-removal")), &Value::Null);
    let complaint = call.fill("Policy \"{name}\" does not exist in vhost \"{vhost}\"");
    call.delete(route).if_missing(Exit::Unavailable, complaint)?;
    changes.iter().try_for_each(|line| call.printer.remark(line))
}
