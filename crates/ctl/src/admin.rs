//! Version 1 of `rabbitmqadmin`, as far as it sets a broker up: Testcontainers and init scripts run it inside the
//! image. Like that script it logs in over HTTP, and exits with 1 on any failure.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use serde_json::{Map, Value, json};
use url::Url;

use crate::{Method, Route, Target, printable};

const TIMEOUT: Duration = Duration::from_secs(120);
const JSON_FIELDS: [&str; 4] = ["arguments", "definition", "priority", "value"];
const BOOLEAN_FIELDS: [&str; 4] = ["auto_delete", "durable", "internal", "tracing"];

/// Each kind of object: its name, its path, the fields that declaring it needs besides those in the path, and the
/// optional ones.
const KINDS: [(&str, &str, &str, &str); 10] = [
    ("vhost", "vhosts/{name}", "", "tracing default_queue_type"),
    ("user", "users/{name}", "tags", "password password_hash hashing_algorithm"),
    ("permission", "permissions/{vhost}/{user}", "configure write read", ""),
    ("exchange", "exchanges/{vhost}/{name}", "type", "durable auto_delete internal arguments"),
    ("queue", "queues/{vhost}/{name}", "", "durable auto_delete arguments node queue_type"),
    (
        "binding",
        "bindings/{vhost}/e/{source}/{destination_type}/{destination}",
        "",
        "routing_key arguments properties_key",
    ),
    ("policy", "policies/{vhost}/{name}", "pattern definition", "priority apply-to"),
    ("operator_policy", "operator-policies/{vhost}/{name}", "pattern definition", "priority apply-to"),
    ("parameter", "parameters/{component}/{vhost}/{name}", "value", ""),
    ("vhost_limit", "vhost-limits/{vhost}/{name}", "value", ""),
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Verb {
    Declare,
    Delete,
    Purge,
}

/// Declare, delete and purge as version 1 of rabbitmqadmin does. For its other commands, use `leveret ctl`, or run
/// RabbitMQ's own script against the management API
#[derive(Parser)]
#[command(name = "rabbitmqadmin", no_binary_name = true)]
struct Arguments {
    verb: Verb,
    /// vhost, user, permission, exchange, queue, binding, policy, operator_policy, parameter or vhost_limit
    kind: String,
    #[arg(value_name = "NAME=VALUE")]
    fields: Vec<String>,
    /// [default: localhost]
    #[arg(short = 'H', long)]
    host: Option<String>,
    /// [default: 15672]
    #[arg(short = 'P', long)]
    port: Option<String>,
    /// [default: /]
    #[arg(short = 'V', long)]
    vhost: Option<String>,
    /// [default: guest]
    #[arg(short, long)]
    username: Option<String>,
    /// [default: guest]
    #[arg(short, long)]
    password: Option<String>,
    /// A file whose section `default` has hostname, port, declare_vhost, username or password [default:
    /// ~/.rabbitmqadmin.conf]
    #[arg(short, long)]
    config: Option<PathBuf>,
    /// Print nothing on success
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments.carry_out(),
        Err(complaint) => {
            let _ = complaint.print();
            return u8::from(complaint.use_stderr()).into();
        }
    };
    let Err(problem) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "*** {}", printable(&problem));
    ExitCode::FAILURE
}

impl Arguments {
    fn carry_out(&self) -> Result<(), String> {
        let defaults = self.defaults()?;
        let option = |given: &Option<String>, name: &str, usual: &str| {
            given.as_ref().or(defaults.get(name)).map_or(usual, String::as_str).to_owned()
        };
        let vhost = option(&self.vhost, "declare_vhost", &option(&None, "vhost", "/"));
        let (method, route, body) = self.request(vhost)?;
        let place = format!(
            "http://{}:{}",
            option(&self.host, "hostname", "localhost"),
            option(&self.port, "port", "15672")
        );
        let mut url =
            Url::parse(&place).map_err(|cause| format!("the host or the port is wrong: {cause}"))?;
        // The URL encodes all else that a login may hold.
        let login = |given, name| option(given, name, "guest").replace('%', "%25");
        url.set_username(&login(&self.username, "username"))
            .and_then(|()| url.set_password(Some(&login(&self.password, "password"))))
            .map_err(|()| "the host is wrong")?;
        let client = Target::at(url.into(), None, None, None)
            .client(Some(TIMEOUT))
            .map_err(|error| error.to_string())?;
        client.send(method, &route, &body).map_err(|error| error.to_string())?;
        if !self.quiet {
            let _ = writeln!(
                io::stdout(),
                "{} {}",
                self.kind,
                ["declared", "deleted", "purged"][self.verb as usize]
            );
        }
        Ok(())
    }

    /// The section `default` of the file, which the Cluster Operator writes.
    fn defaults(&self) -> Result<BTreeMap<String, String>, String> {
        let usual = || Some(PathBuf::from(std::env::var_os("HOME")?).join(".rabbitmqadmin.conf"));
        let Some(file) = self.config.clone().or_else(|| usual().filter(|file| file.exists())) else {
            return Ok(BTreeMap::new());
        };
        let text = std::fs::read_to_string(&file)
            .map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
        let section = text.lines().map(str::trim).skip_while(|line| *line != "[default]").skip(1);
        let settings =
            section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        let defaults: BTreeMap<String, String> =
            settings.map(|(name, value)| (name.trim().into(), value.trim().into())).collect();
        if defaults.get("ssl").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(format!(
                "{} asks for TLS, which `leveret ctl` has and this command has not",
                file.display()
            ));
        }
        Ok(defaults)
    }

    fn request(&self, vhost: String) -> Result<(Method, Route, Value), String> {
        let kind =
            KINDS.iter().find(|kind| kind.0 == self.kind && (self.verb != Verb::Purge || kind.0 == "queue"));
        let &(kind, path, required, optional) =
            kind.ok_or_else(|| format!("Type {} not recognised", self.kind))?;
        let mut fields = BTreeMap::from([("vhost", &*vhost), ("destination_type", "queue")]);
        for field in &self.fields {
            // The word is not shown, since it may be a password.
            let (name, value) = field.split_once('=').ok_or("an argument is not in the name=value format")?;
            let mut known = required.split_whitespace().chain(optional.split_whitespace());
            if !path.contains(&format!("{{{name}}}")) && !known.any(|known| known == name) {
                return Err(format!("Argument \"{name}\" is not recognised"));
            }
            fields.insert(name, value);
        }
        let missing = |name: &str| format!("mandatory argument \"{name}\" is required");
        let mut segments = Vec::new();
        for segment in path.split('/') {
            segments.push(match segment.strip_prefix('{').map(|name| name.trim_end_matches('}')) {
                Some(name @ "destination_type") => {
                    fields.remove(name).and_then(|it| it.get(..1)).unwrap_or_default()
                }
                Some(name) => fields.remove(name).ok_or_else(|| missing(name))?,
                None => segment,
            });
        }
        fields.retain(|name, _| !["vhost", "destination_type"].contains(name));
        match self.verb {
            Verb::Purge => segments.push("contents"),
            Verb::Delete if kind == "binding" => {
                segments.push(fields.get("properties_key").copied().unwrap_or("~"))
            }
            Verb::Delete => {}
            Verb::Declare => {
                if let Some(name) = required.split_whitespace().find(|name| !fields.contains_key(name)) {
                    return Err(missing(name));
                }
                let method = if kind == "binding" { Method::POST } else { Method::PUT };
                return Ok((method, Route::new(segments), body(fields)?));
            }
        }
        Ok((Method::DELETE, Route::new(segments), Value::Null))
    }
}

fn body(mut fields: BTreeMap<&str, &str>) -> Result<Value, String> {
    let (queue_type, mut body) = (fields.remove("queue_type"), Map::new());
    for (name, text) in fields {
        let value = if JSON_FIELDS.contains(&name) || BOOLEAN_FIELDS.contains(&name) {
            serde_json::from_str(text)
                .map_err(|cause| format!("Could not parse the JSON of {name}: {cause}"))?
        } else {
            text.into()
        };
        body.insert(name.into(), value);
    }
    if let Some(queue_type) = queue_type {
        let arguments = body.entry("arguments").or_insert(json!({})).as_object_mut();
        arguments.ok_or("arguments must be a JSON object")?.insert("x-queue-type".into(), queue_type.into());
    }
    Ok(body.into())
}
