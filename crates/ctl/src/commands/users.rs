//! Users, their passwords and their tags.

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::{HashAlgorithm, PasswordHash};
use serde_json::{Value, json};

use crate::call::Call;
use crate::cell::Shape;
use crate::command::Action::{List, Run};
use crate::command::Argument::{Optional, Required, Setting, Several, Switch};
use crate::command::Command;
use crate::failure::{Exit, Failure, IfMissing, Outcome};
use crate::listing::Listing;
use crate::text::plain;
use crate::{Method, password};

const ROUTE: &str = "control/users/{username}";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "add_user",
        about: "Create a user without permissions. A password that is left out is read from standard input",
        takes: &[
            Required("username"),
            Optional("password"),
            Switch("pre-hashed-password", "The password is the output of hash_password"),
        ],
        banner: "Adding user \"{username}\" ...",
        action: Run(add),
    },
    Command {
        name: "delete_user",
        about: "Delete a user, and close that user's connections",
        takes: &[Required("username")],
        banner: "Deleting user \"{username}\" ...",
        action: Run(|call| call.delete("users/{username}").allow_missing().map(drop)),
    },
    Command {
        name: "change_password",
        about: "Change a password. One that is left out is read from standard input",
        takes: &[Required("username"), Optional("password")],
        banner: "Changing password for user \"{username}\" ...",
        action: Run(|call| update(call, json!({"password": password::read(call)?}))),
    },
    Command {
        name: "clear_password",
        about: "Stop a user from logging in with a password",
        takes: &[Required("username")],
        banner: "Clearing password for user \"{username}\" ...",
        action: Run(|call| update(call, json!({"password_hash": ""}))),
    },
    Command {
        name: "set_user_tags",
        about: "Replace a user's tags: management, policymaker, monitoring or administrator",
        takes: &[Required("username"), Several("tag")],
        banner: "Setting tags for user \"{username}\" to [{tag}] ...",
        action: Run(|call| update(call, json!({"tags": call.words("tag").collect::<Vec<_>>()}))),
    },
    Command {
        name: "authenticate_user",
        about: "Check a password. One that is left out is read from standard input",
        takes: &[Required("username"), Optional("password")],
        banner: "Authenticating user \"{username}\" ...",
        action: Run(authenticate),
    },
    Command {
        name: "clear_auth_backend_cache",
        about: "Forget what the auth backends have answered, also on the connections that are open",
        takes: &[],
        banner: "Clearing the cache of the auth backends ...",
        action: Run(|call| Ok(call.delete("control/auth-cache").map(drop)?)),
    },
    Command {
        name: "hash_password",
        about: "Hash a password for a definitions file. It needs no broker",
        takes: &[Optional("password"), Setting("hashing-algorithm", "sha256", "sha256 or sha512")],
        banner: "Will hash the password",
        action: Run(hash),
    },
    Command {
        name: "accept_users",
        about: "After a repair, let the users log in from other machines again: those named, or else all",
        takes: &[Several("username")],
        banner: "Accepting users ...",
        action: Run(accept),
    },
    Command {
        name: "list_users",
        about: "List users and their tags",
        takes: &[],
        banner: "Listing users ...",
        action: List(Listing {
            route: "users",
            usual: "user tags",
            plain: "unaccepted",
            shaped: &[("user", "/name", Shape::Plain), ("tags", "/tags", Shape::Words)],
        }),
    },
];

fn add(call: &Call) -> Outcome {
    let field = if call.switch("pre-hashed-password") { "password_hash" } else { "password" };
    call.change(Method::POST, ROUTE, json!({field: password::read(call)?}))?;
    call.printer.remark("Done. The user can use no virtual host until set_permissions allows it.")
}

fn update(call: &Call, fields: Value) -> Outcome {
    call.change(Method::PATCH, ROUTE, fields)
}

fn accept(call: &Call) -> Outcome {
    let users = json!({"users": call.words("username").collect::<Vec<_>>()});
    let accepted = call.client.send(Method::POST, &call.route("control/accept-users"), &users)?;
    let names: Vec<_> = accepted.as_array().into_iter().flatten().map(plain).collect();
    call.printer.result(&names, &accepted)
}

fn authenticate(call: &Call) -> Outcome {
    let route = call.route("control/users/{username}/authenticate");
    let verdict = call.client.send(Method::POST, &route, &json!({"password": password::read(call)?}))?;
    if verdict["valid"] != true {
        let reason = verdict["reason"].as_str().unwrap_or("invalid credentials");
        let failed = call.fill("failed to authenticate user \"{username}\"");
        return Err(Failure::new(Exit::Data, format!("{failed}: {reason}")));
    }
    call.printer.result(&["Success"], &json!({"result": "ok"}))
}

fn hash(call: &Call) -> Outcome {
    let algorithm = match call.word("hashing-algorithm").to_lowercase().as_str() {
        "sha256" => HashAlgorithm::Sha256,
        "sha512" => HashAlgorithm::Sha512,
        other => {
            return Err(Failure::usage(format!("the algorithm must be sha256 or sha512, not \"{other}\"")));
        }
    };
    let salt = getrandom::u32()
        .map_err(|cause| Failure::new(Exit::Software, format!("cannot make a salt: {cause}")))?;
    let hash = PasswordHash::new(algorithm, salt.to_le_bytes(), password::read(call)?.as_bytes());
    let encoded = BASE64_STANDARD.encode(hash.salted);
    call.printer.result(&[&encoded], &json!({"result": "ok", "value": encoded}))
}
