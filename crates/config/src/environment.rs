//! The environment variables. A `LEVERET_` name wins over its `RABBITMQ_` twin, and an empty variable
//! counts as unset, since container templates often leave one so.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::draft::Draft;
use crate::files::Files;
use crate::keys::{self, Apply};
use crate::value::Value;

pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) const CONFIG_FILE: &[&str] = &["LEVERET_CONFIG_FILE", "RABBITMQ_CONFIG_FILE"];
pub(crate) const CONFIG_FILES: &[&str] = &["LEVERET_CONFIG_FILES", "RABBITMQ_CONFIG_FILES"];
pub(crate) const ADVANCED_CONFIG_FILE: &[&str] = &["RABBITMQ_ADVANCED_CONFIG_FILE"];

pub(crate) const SETTINGS: &[(&[&str], Apply)] = &[
    (&["LEVERET_DATA_DIR"], keys::DATA_DIR),
    (&["LEVERET_DEFAULT_USER", "RABBITMQ_DEFAULT_USER"], keys::DEFAULT_USER),
    (&["LEVERET_DEFAULT_PASS", "RABBITMQ_DEFAULT_PASS"], keys::DEFAULT_PASS),
    (&["LEVERET_DEFAULT_VHOST", "RABBITMQ_DEFAULT_VHOST"], keys::DEFAULT_VHOST),
    (&["LEVERET_NODE_PORT", "RABBITMQ_NODE_PORT"], |draft, value| {
        value.port().map(|port| draft.listeners.node.port = Some(port))
    }),
    (&["LEVERET_NODE_IP_ADDRESS", "RABBITMQ_NODE_IP_ADDRESS"], |draft, value| {
        value.ip().map(|ip| draft.listeners.node.ip = Some(ip))
    }),
    (&["LEVERET_LOG_LEVEL"], keys::CONSOLE_LEVEL),
];

fn first_set(names: &[&'static str], environment: Environment) -> Option<(&'static str, String)> {
    names.iter().find_map(|name| Some((*name, environment(name).filter(|text| !text.is_empty())?)))
}

/// Reads the file that the flag names, or else those that the environment names.
pub(crate) fn read_files(flag: Option<&Path>, environment: Environment) -> Result<Files, Error> {
    let path = |names| first_set(names, environment).map(|(_, text)| PathBuf::from(text));
    let mut files = Files::default();
    if let Some(main) = flag.map(Path::to_owned).or_else(|| path(CONFIG_FILE).map(with_implied_extension)) {
        files.read_main(&main)?;
    }
    if let Some(more) = path(CONFIG_FILES) {
        files.read_path(&more)?;
    }
    if let Some(advanced) = path(ADVANCED_CONFIG_FILE) {
        files.refuse_advanced(&advanced)?;
    }
    Ok(files)
}

/// RabbitMQ lets the variable leave out `.conf`, and older manuals told people to.
fn with_implied_extension(path: PathBuf) -> PathBuf {
    let extended = path.with_added_extension("conf");
    if !path.is_file() && extended.is_file() { extended } else { path }
}

pub(crate) fn apply(draft: &mut Draft, environment: Environment) -> Result<(), Error> {
    for (names, apply) in SETTINGS {
        let Some((name, text)) = first_set(names, environment) else { continue };
        let place = format!("environment variable {name}");
        let value = Value { key: name, name: "", text: &text, place: &place };
        apply(draft, &value).map_err(|problem| {
            let secret = name.ends_with("_PASS");
            Error::new(if secret { place.clone() } else { crate::value::with_value(&place, &text) }, problem)
        })?;
    }
    Ok(())
}
