//! Policies and operator policies.

use serde_json::json;

use crate::call::Call;
use crate::cell::Shape;
use crate::command::Action::{self, List, Run};
use crate::command::Argument::{self, Required, Setting};
use crate::command::Command;
use crate::failure::{Exit, IfMissing, Outcome};
use crate::listing::Listing;

const POLICY: &[Argument] = &[
    Required("name"),
    Required("pattern"),
    Required("definition"),
    Setting("priority", "0", "Of the policies that match, the highest applies"),
    Setting("apply-to", "all", "all, exchanges, queues, classic_queues or quorum_queues"),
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
    call.put(route, policy)
}

fn clear(call: &Call, route: &str) -> Outcome {
    let complaint = call.fill("Policy \"{name}\" does not exist in vhost \"{vhost}\"");
    call.delete(route).if_missing(Exit::Unavailable, complaint).map(drop)
}
