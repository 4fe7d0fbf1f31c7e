//! The table of commands, a file to a subject. Banners are `rabbitmqctl`'s, because scripts read them.

mod checks;
mod cluster;
mod connections;
mod definitions;
mod diagnostics;
mod federation;
mod limits;
mod mqtt_and_stomp;
mod node;
mod parameters;
mod permissions;
mod plugins;
mod policies;
mod queues;
mod replicas;
mod settings;
mod shovels;
mod status;
mod stream_clients;
mod streams;
mod users;
mod vhosts;

pub(crate) use self::plugins::COMMANDS as PLUGINS;
use crate::command::Command;

pub(crate) fn all() -> impl Iterator<Item = &'static Command> {
    [
        node::COMMANDS,
        cluster::COMMANDS,
        checks::COMMANDS,
        diagnostics::COMMANDS,
        settings::COMMANDS,
        users::COMMANDS,
        vhosts::COMMANDS,
        permissions::COMMANDS,
        policies::COMMANDS,
        parameters::COMMANDS,
        shovels::COMMANDS,
        federation::COMMANDS,
        limits::COMMANDS,
        queues::COMMANDS,
        replicas::COMMANDS,
        streams::COMMANDS,
        connections::COMMANDS,
        stream_clients::COMMANDS,
        mqtt_and_stomp::COMMANDS,
        definitions::COMMANDS,
    ]
    .into_iter()
    .flatten()
}

pub(crate) fn is_health_check(name: &str) -> bool {
    checks::COMMANDS.iter().chain(diagnostics::COMMANDS).any(|check| check.name == name)
}
