//! `rabbitmq-plugins`. Leveret loads no code, so these commands edit `enabled_plugins`, whose protocols a broker
//! serves. They fail to enable a plugin that is not built in, and to disable one that cannot be turned off.

use std::fs;
use std::path::Path;

use leveret_config::{EnabledPlugins, PERMANENT_PLUGINS, PROTOCOL_PLUGINS, PluginSource};
use serde_json::{Value, json};

use super::status;
use crate::Method;
use crate::call::Call;
use crate::command::Action::Run;
use crate::command::Argument::{Letter, Optional, Several, Switch};
use crate::command::{Argument, Command};
use crate::failure::{Exit, Failure, Outcome};
use crate::text::plain;

const NAMES: Argument = Several("plugins");
const ALL: Argument = Switch("all", "Every plugin that opens a port");
const ONLINE: Argument = Switch("online", "Fail unless a broker runs");
const OFFLINE: Argument = Switch("offline", "Use only the file, and ask no broker");

/// Plugins of which only a part is built in.
const PARTS: [(&str, &str); 2] = [
    ("rabbitmq_message_deduplication", "the deduplication of queues, and not its exchange"),
    ("rabbitmq_sharding", "the exchange x-modulus-hash, and no sharded queues"),
];

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "list",
        about: "List the plugins whose work is built in",
        takes: &[
            Optional("pattern"),
            Letter('E', "enabled", "Only those in enabled_plugins"),
            Letter('e', "implicitly-enabled", "Also those that are on without being in it"),
            Letter('m', "minimal", "Only their names"),
            Letter('v', "verbose", "Ignored"),
            ONLINE,
            OFFLINE,
        ],
        banner: "",
        action: Run(list),
    },
    Command {
        name: "is_enabled",
        about: "Fail unless each of the plugins is on",
        takes: &[NAMES, ONLINE, OFFLINE],
        banner: "",
        action: Run(is_enabled),
    },
    Command {
        name: "enable",
        about: "Add plugins to enabled_plugins, and open their ports",
        takes: &[NAMES, ALL, ONLINE, OFFLINE],
        banner: "Enabling plugins: {plugins}",
        action: Run(enable),
    },
    Command {
        name: "disable",
        about: "Remove plugins from enabled_plugins, and close their ports",
        takes: &[NAMES, ALL, ONLINE, OFFLINE],
        banner: "Disabling plugins: {plugins}",
        action: Run(disable),
    },
    Command {
        name: "set",
        about: "Replace enabled_plugins, and open or close ports to match",
        takes: &[NAMES, ONLINE, OFFLINE],
        banner: "Setting plugins: {plugins}",
        action: Run(set),
    },
];

struct State {
    /// That of the broker, if one runs and was asked.
    status: Option<Value>,
    source: PluginSource,
    listed: EnabledPlugins,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn active_in(status: &Value, plugin: &str) -> bool {
    status["active_plugins"].as_array().is_some_and(|active| active.iter().any(|it| it == plugin))
}

fn has_open_ports(status: &Value) -> bool {
    status["running"] == true && status["is_under_maintenance"] != true
}

impl State {
    fn find(call: &Call) -> Result<Self, Failure> {
        let status = match (call.switch("online"), call.switch("offline")) {
            (true, true) => return Err(Failure::usage("Cannot set both online and offline")),
            (_, true) => None,
            (must_run, _) => match call.get(status::ROUTE) {
                Err(error) if error.is_absent() && call.client.is_local() && !must_run => None,
                answer => Some(answer?),
            },
        };
        let unreadable = |error| Failure::new(Exit::Data, error);
        let source = match status.as_ref().map(|status| status["enabled_plugin_file"].as_str()) {
            None => PluginSource::find(call.config_file.as_deref(), &variable).map_err(unreadable)?,
            Some(Some(file)) if call.client.is_local() => PluginSource::File(file.into()),
            Some(_) => PluginSource::Nowhere,
        };
        Ok(Self { status, listed: source.read().map_err(unreadable)?, source })
    }

    fn is_on(&self, plugin: &str) -> bool {
        match &self.status {
            Some(status) => active_in(status, plugin),
            None => {
                PERMANENT_PLUGINS.contains(&plugin)
                    || (PROTOCOL_PLUGINS.contains(&plugin) && self.listed.start(plugin))
            }
        }
    }

    /// Makes `wanted` the list. Those in `unwanted`, and those that leave the list, must then be off.
    fn change(self, call: &Call, wanted: EnabledPlugins, unwanted: &[&str]) -> Outcome {
        let is_asked =
            |plugin: &&str| wanted.start(plugin) || self.listed.start(plugin) || unwanted.contains(plugin);
        let with_ports =
            PROTOCOL_PLUGINS.iter().copied().filter(|plugin| *plugin != "rabbitmq_stream_management");
        let asked: Vec<_> = with_ports.filter(is_asked).collect();
        let PluginSource::File(file) = &self.source else {
            let differing = asked.iter().find(|plugin| self.is_on(plugin) != wanted.start(plugin));
            return differing.map_or_else(|| self.report(call, &wanted, &[]), |plugin| Err(no_file(plugin)));
        };
        let switched = asked.iter().copied().filter(|plugin| self.is_on(plugin) != wanted.start(plugin));
        let switched: Vec<_> = switched.collect();
        let apply = |plugins: &EnabledPlugins| {
            // The file may be read-only, which matters only if it has to change.
            if wanted != self.listed {
                write(file, plugins)?;
            }
            let reload = |_| call.change(Method::POST, "control/reload-plugins", Value::Null);
            self.status.as_ref().map_or(Ok(()), reload)
        };
        if let Err(failure) = apply(&wanted).and_then(|()| self.check_keys(call, &wanted, &asked)) {
            drop(apply(&self.listed));
            return Err(failure);
        }
        self.report(call, &wanted, &switched)
    }

    /// Keys such as `mqtt.listeners.tcp` win over the list, and may leave a protocol as it was.
    fn check_keys(&self, call: &Call, wanted: &EnabledPlugins, asked: &[&str]) -> Outcome {
        let served = match self.status {
            Some(_) => {
                let status = call.get(status::ROUTE)?;
                PROTOCOL_PLUGINS.iter().copied().filter(|plugin| active_in(&status, plugin)).collect()
            }
            // While an image is built, the configuration may still lack its secrets.
            None => match leveret_config::load(call.config_file.as_deref(), &variable) {
                Ok(loaded) => loaded.config.protocol_plugins(),
                Err(_) => return Ok(()),
            },
        };
        asked.iter().find(|plugin| served.contains(plugin) != wanted.start(plugin)).map_or(Ok(()), |plugin| {
            let state = if wanted.start(plugin) { "off" } else { "on" };
            Err(Failure::new(
                Exit::Software,
                format!("the listener keys in the configuration keep {plugin} {state}"),
            ))
        })
    }

    fn report(&self, call: &Call, wanted: &EnabledPlugins, switched: &[&str]) -> Outcome {
        let (started, stopped): (Vec<&str>, Vec<&str>) =
            switched.iter().partition(|plugin| wanted.start(plugin));
        let mut lines = Vec::new();
        for (heading, plugins) in [("enabled", &started), ("disabled", &stopped)] {
            lines.extend(plugins.first().map(|_| format!("The following plugins have been {heading}:")));
            lines.extend(plugins.iter().map(|plugin| format!("  {plugin}")));
        }
        lines.push(match (switched.is_empty(), &self.status) {
            (true, _) => "Plugin configuration unchanged.".into(),
            (_, None) => "Offline change; changes will take effect at broker restart.".into(),
            (_, Some(status)) if status["running"] != true => {
                "The broker is stopped; changes will take effect at start_app.".into()
            }
            (_, Some(status)) if !has_open_ports(status) => {
                "The node is drained; changes will take effect at revive.".into()
            }
            _ if stopped.is_empty() => format!("started {} plugins.", started.len()),
            _ => "The ports are changed. Clients that are connected stay.".into(),
        });
        let is_dropped = |plugin: &&&str| self.listed.0.contains(**plugin) && !wanted.0.contains(**plugin);
        let dropped = PERMANENT_PLUGINS.iter().filter(is_dropped);
        lines.extend(dropped.map(|plugin| format!("{plugin} is built in, and stays on.")));
        let partial = PARTS.iter().filter(|(plugin, _)| call.words("plugins").any(|named| named == *plugin));
        lines.extend(partial.map(|(plugin, part)| format!("Of {plugin}, Leveret has only {part}.")));
        let unknown = call.words("plugins").filter(|name| !is_built_in(name));
        lines.extend(unknown.map(|plugin| format!("Leveret has no plugin {plugin}, so it is off.")));
        let is_deferred = self.status.as_ref().is_some_and(|status| !has_open_ports(status));
        let (started, stopped) = if is_deferred { Default::default() } else { (started, stopped) };
        let mode = if self.status.is_some() { "online" } else { "offline" };
        call.printer
            .result(&lines, &json!({"mode": mode, "started": started, "stopped": stopped, "set": wanted.0}))
    }
}

/// In place, since the file may be a mount of its own.
fn write(file: &Path, plugins: &EnabledPlugins) -> Outcome {
    fs::write(file, plugins.as_file()).map_err(|cause| {
        Failure::new(
            Exit::Data,
            format!("Could not update enabled plugins file at {}: {cause}", file.display()),
        )
    })
}

fn no_file(plugin: &str) -> Failure {
    let problem = format!(
        "there is no enabled_plugins on this machine that the broker reads, so {plugin} cannot be switched. Set its \
         listener keys, change RABBITMQ_ENABLED_PLUGINS if that is set, or name a file in RABBITMQ_ENABLED_PLUGINS_FILE"
    );
    Failure::new(Exit::Software, problem)
}

fn is_built_in(name: &str) -> bool {
    PERMANENT_PLUGINS.contains(&name) || PROTOCOL_PLUGINS.contains(&name)
}

fn built_in(names: Vec<&str>) -> Result<Vec<&str>, Failure> {
    let missing: Vec<_> = names.iter().copied().filter(|name| !is_built_in(name)).collect();
    if missing.is_empty() {
        return Ok(names);
    }
    let problem = format!(
        "plugins_not_found: {}. Leveret loads no plugins, and `rabbitmq-plugins list` shows what is built in",
        missing.join(", ")
    );
    Err(Failure::new(Exit::Software, problem))
}

fn named<'a>(call: &Call<'a>) -> Result<Vec<&'a str>, Failure> {
    match (call.words("plugins").collect::<Vec<_>>(), call.switch("all")) {
        (names, true) if names.is_empty() => Ok(PROTOCOL_PLUGINS.into()),
        (names, false) if !names.is_empty() => Ok(names),
        _ => Err(Failure::usage("give either the names of plugins or --all")),
    }
}

fn enable(call: &Call) -> Outcome {
    let (names, state) = (built_in(named(call)?)?, State::find(call)?);
    let mut wanted = state.listed.clone();
    wanted.0.extend(names.into_iter().map(String::from));
    state.change(call, wanted, &[])
}

fn set(call: &Call) -> Outcome {
    // Unlike its `enable`, RabbitMQ's `set` takes an unknown plugin for bad data.
    let names = built_in(call.words("plugins").collect()).map_err(|it| Failure { exit: Exit::Data, ..it })?;
    let state = State::find(call)?;
    // Without a file to tell which protocols came from the list, none that is left out may be on.
    let unwanted = if matches!(state.source, PluginSource::File(_)) { &[] } else { PROTOCOL_PLUGINS };
    state.change(call, EnabledPlugins(names.into_iter().map(String::from).collect()), unwanted)
}

fn disable(call: &Call) -> Outcome {
    let names = named(call)?;
    if let Some(plugin) = names.iter().find(|name| PERMANENT_PLUGINS.contains(name)) {
        let problem = format!(
            "{plugin} is built in, and cannot be turned off. To close a port, set management.tcp.listener or \
             prometheus.tcp.listener to none"
        );
        return Err(Failure::new(Exit::Software, problem));
    }
    let state = State::find(call)?;
    let mut wanted = state.listed.clone();
    wanted.0.retain(|listed| !names.iter().any(|name| EnabledPlugins::brings(listed, name)));
    state.change(call, wanted, &names)
}

fn is_enabled(call: &Call) -> Outcome {
    let names: Vec<_> = call.words("plugins").collect();
    if names.is_empty() {
        return Err(Failure::usage("give the names of plugins"));
    } else if !call.switch("offline") {
        call.get(status::ROUTE)?;
    }
    let state = State::find(call)?;
    let subject = |names: &[&str]| match names {
        [name] => format!("Plugin {name} is"),
        _ => format!("Plugins {} are", names.join(", ")),
    };
    let off: Vec<_> = names.iter().copied().filter(|name| !state.is_on(name)).collect();
    if !off.is_empty() {
        return Err(Failure::new(Exit::Unavailable, format!("{} not enabled", subject(&off))));
    }
    let message = format!("{} enabled", subject(&names));
    call.printer.result(&[&message], &json!({"result": "ok", "message": message}))
}

fn list(call: &Call) -> Outcome {
    let pattern = call.optional("pattern").unwrap_or(".*");
    let matcher = regex::Regex::new(pattern).map_err(Failure::usage)?;
    let state = State::find(call)?;
    let is_listed = |name: &str| state.listed.0.contains(name);
    let mut names = [PERMANENT_PLUGINS, PROTOCOL_PLUGINS].concat();
    names.sort_unstable();
    names.retain(|name| match (call.switch("enabled"), call.switch("implicitly-enabled")) {
        _ if !matcher.is_match(name) => false,
        (true, _) => is_listed(name),
        (_, true) => is_listed(name) || state.is_on(name),
        _ => true,
    });

    let (is_minimal, version) = (call.switch("minimal"), env!("CARGO_PKG_VERSION"));
    call.printer.remark(&format!("Listing plugins with pattern \"{pattern}\" ..."))?;
    if !is_minimal {
        let running =
            state.status.as_ref().map(|status| format!("* = running on {}", plain(&status["node"])));
        let running = running.as_deref().unwrap_or("[no broker was reached - status not shown]");
        [
            " Configured: E = explicitly enabled; e = implicitly enabled",
            &format!(" | Status: {running}"),
            " |/",
        ]
        .into_iter()
        .try_for_each(|line| call.printer.remark(line))?;
    }
    let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
    let describe = |name: &&str| {
        let (sign, enabled) = match (is_listed(name), state.is_on(name)) {
            (true, _) => ('E', "enabled"),
            (_, true) => ('e', "implicit"),
            _ => (' ', "not_enabled"),
        };
        let is_running = state.is_on(name)
            && state.status.as_ref().is_some_and(|it| has_open_ports(it) || PERMANENT_PLUGINS.contains(name));
        let line = format!("[{sign}{}] {name:width$} {version}", if is_running { '*' } else { ' ' });
        let plugin = json!({"name": name, "enabled": enabled, "running": is_running, "version": version});
        (if is_minimal { name.to_string() } else { line }, plugin)
    };
    let (lines, plugins): (Vec<_>, Vec<_>) = names.iter().map(describe).unzip();
    let status = if state.status.is_some() { "running" } else { "node_down" };
    let format = if is_minimal { "minimal" } else { "normal" };
    call.printer.result(&lines, &json!({"status": status, "format": format, "plugins": plugins}))
}
