//! RabbitMQ's list of enabled plugins. Leveret has no plugins, but the list says which protocols are to be served.

use std::path::PathBuf;

use crate::Error;
use crate::environment::{ENABLED_PLUGINS, ENABLED_PLUGINS_FILE, Environment, path_in};
use crate::files::Files;

const FILE: &str = "enabled_plugins";
const ALL: &str = "ALL";

#[derive(Default)]
pub(crate) struct Plugins(Vec<String>);

impl Plugins {
    /// The variable wins over the file, even if it is empty. `directories` are RabbitMQ's.
    pub fn read(files: &mut Files, directories: &[PathBuf], environment: Environment) -> Result<Self, Error> {
        if let Some(list) = ENABLED_PLUGINS.iter().find_map(|name| environment(name)) {
            return Ok(Self::named_in(&list));
        }
        let beside = || directories.iter().map(|directory| directory.join(FILE)).find(|file| file.exists());
        match path_in(ENABLED_PLUGINS_FILE, environment).or_else(beside).filter(|file| file.exists()) {
            Some(path) => files.read_text(&path).map(|text| Self::named_in(&text)),
            None => Ok(Self::default()),
        }
    }

    /// Reads names with commas between them, or an Erlang list such as `[a, 'b']. % comment`.
    fn named_in(text: &str) -> Self {
        let code = text.lines().filter_map(|line| line.split('%').next());
        let names = code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'));
        Self(names.filter(|name| !name.is_empty()).map(String::from).collect())
    }

    /// Whether RabbitMQ would serve what the keys with this first word are about. It also starts a plugin that an
    /// enabled one needs.
    pub fn serve(&self, family: &str) -> bool {
        let serves = |name: &String| {
            let plugin = name.strip_prefix("rabbitmq_").unwrap_or_default();
            let plugin = plugin.strip_suffix("_examples").unwrap_or(plugin);
            // The open edition has no AMQP over WebSockets.
            (name == ALL && family != "web_amqp")
                || plugin == family
                || plugin.strip_prefix("web_") == Some(family)
                || (family, plugin) == ("stream", "stream_management")
        };
        self.0.iter().any(serves)
    }
}
