//! What a user may do in a virtual host, and on its topic exchanges.

use serde_json::{Value, json};

use crate::call::Call;
use crate::command::Action::{self, List, Run};
use crate::command::Argument::{self, Optional, Required};
use crate::command::Command;
use crate::failure::Outcome;
use crate::listing::{Listing, items};
use crate::text::plain;
use crate::{Method, Route};

const PATTERNS: &[Argument] = &[Required("username"), Required("conf"), Required("write"), Required("read")];

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "set_permissions",
        about: "Set the patterns of the names that a user may configure, write to and read from",
        takes: PATTERNS,
        banner: "Setting permissions for user \"{username}\" in vhost \"{vhost}\" ...",
        action: Run(|call| grant(call, "permissions/{vhost}/{username}", patterns(call))),
    },
    Command {
        name: "set_permissions_globally",
        about: "The same in every virtual host that exists now",
        takes: PATTERNS,
        banner: "Setting permissions for user \"{username}\" in all virtual hosts ...",
        action: Run(set_globally),
    },
    Command {
        name: "clear_permissions",
        about: "Take away a user's access to a virtual host",
        takes: &[Required("username")],
        banner: "Clearing permissions for user \"{username}\" in vhost \"{vhost}\" ...",
        action: Run(|call| call.clear("permissions/{vhost}/{username}")),
    },
    Command {
        name: "set_topic_permissions",
        about: "Set the patterns of the routing keys that a user may publish and bind on a topic exchange",
        takes: &[Required("username"), Required("exchange"), Required("write"), Required("read")],
        banner: "Setting topic permissions on \"{exchange}\" for user \"{username}\" \
                 in vhost \"{vhost}\" ...",
        action: Run(set_topic),
    },
    Command {
        name: "clear_topic_permissions",
        about: "Lift a user's topic permissions on one exchange, or on all",
        takes: &[Required("username"), Optional("exchange")],
        banner: "Clearing topic permissions for user \"{username}\" in vhost \"{vhost}\" ...",
        action: Run(|call| match call.optional("exchange") {
            Some(_) => call.clear("topic-permissions/{vhost}/{username}/{exchange}"),
            None => call.clear("topic-permissions/{vhost}/{username}"),
        }),
    },
    Command {
        name: "list_permissions",
        about: "List the permissions in a virtual host",
        takes: &[],
        banner: "Listing permissions for vhost \"{vhost}\" ...",
        action: list("vhosts/{vhost}/permissions", "user configure write read"),
    },
    Command {
        name: "list_user_permissions",
        about: "List a user's permissions",
        takes: &[Required("username")],
        banner: "Listing permissions for user \"{username}\" ...",
        action: list("users/{username}/permissions", "vhost configure write read"),
    },
    Command {
        name: "list_topic_permissions",
        about: "List the topic permissions in a virtual host",
        takes: &[],
        banner: "Listing topic permissions for vhost \"{vhost}\" ...",
        action: list("vhosts/{vhost}/topic-permissions", "user exchange write read"),
    },
    Command {
        name: "list_user_topic_permissions",
        about: "List a user's topic permissions",
        takes: &[Required("username")],
        banner: "Listing topic permissions for user \"{username}\" ...",
        action: list("users/{username}/topic-permissions", "vhost exchange write read"),
    },
];

const fn list(route: &'static str, columns: &'static str) -> Action {
    List(Listing { route, usual: columns, plain: columns, shaped: &[] })
}

fn patterns(call: &Call) -> Value {
    json!({"configure": call.word("conf"), "write": call.word("write"), "read": call.word("read")})
}

/// These routes answer a missing virtual host or user with 400, which scripts know by other exit codes.
fn grant(call: &Call, template: &str, body: Value) -> Outcome {
    call.check_owners(template)?;
    call.put(template, body)
}

fn set_globally(call: &Call) -> Outcome {
    for vhost in items(call, "vhosts")? {
        let route = Route::new(["permissions", &plain(&vhost["name"]), call.word("username")]);
        call.client.send(Method::PUT, &route, &patterns(call))?;
    }
    Ok(())
}

fn set_topic(call: &Call) -> Outcome {
    let [exchange, write, read] = ["exchange", "write", "read"].map(|name| call.word(name));
    grant(
        call,
        "topic-permissions/{vhost}/{username}",
        json!({"exchange": exchange, "write": write, "read": read}),
    )
}
