//! The environment variables. A `LEVERET_` name wins over its `RABBITMQ_` twin, and an empty variable
//! counts as unset, since container templates often leave one so.

use std::path::{self, Path, PathBuf};

use crate::Error;
use crate::draft::Draft;
use crate::keys::{self, Apply};
use crate::lookup::expand;
use crate::value::Value;

pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) const CONFIG_FILE: &[&str] = &["LEVERET_CONFIG_FILE", "RABBITMQ_CONFIG_FILE"];
pub(crate) const CONFIG_FILES: &[&str] = &["LEVERET_CONFIG_FILES", "RABBITMQ_CONFIG_FILES"];
pub(crate) const CONFIG_DIR: &[&str] = &["LEVERET_CONFIG_DIR"];
pub(crate) const CONF_ENV_FILE: &[&str] = &["RABBITMQ_CONF_ENV_FILE"];
pub(crate) const ENABLED_PLUGINS: &[&str] = &["RABBITMQ_ENABLED_PLUGINS"];
pub(crate) const ENABLED_PLUGINS_FILE: &[&str] = &["RABBITMQ_ENABLED_PLUGINS_FILE"];
pub(crate) const NODE_NAME: &[&str] = &["RABBITMQ_NODENAME"];
pub(crate) const USE_LONG_NAME: &[&str] = &["RABBITMQ_USE_LONGNAME"];
pub(crate) const DIST_PORT: &[&str] = &["RABBITMQ_DIST_PORT"];
pub(crate) const ERLANG_COOKIE: &[&str] = &["RABBITMQ_ERLANG_COOKIE"];
/// Where RabbitMQ would keep its data.
pub(crate) const DATA_VOLUME: &[&str] = &["RABBITMQ_MNESIA_DIR", "RABBITMQ_MNESIA_BASE"];
pub(crate) const ADVANCED_CONFIG_FILE: &[&str] = &["RABBITMQ_ADVANCED_CONFIG_FILE"];

const DATA_DIR: &[&str] = &["LEVERET_DATA_DIR"];
pub(crate) const ERLANG_ARGUMENTS: &[&str] =
    &["RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "RABBITMQ_SERVER_START_ARGS", "RABBITMQ_SERVER_ERL_ARGS"];

/// Variables of RabbitMQ's older images and of Bitnami's, in the patterns of `keys.rs`, and what to use instead.
/// To pass them over would create `guest`, or serve plain text where TLS was asked for.
const REFUSED: &[(&str, &str)] = &[
    ("RABBITMQ_DEFAULT_{USER,PASS}_FILE", "default_user and default_pass"),
    (
        "RABBITMQ_SSL_{CERTFILE,KEYFILE,CACERTFILE,CERT_FILE,KEY_FILE,CA_FILE,CACERT_FILE,DEPTH,VERIFY,\
        FAIL_IF_NO_PEER_CERT}",
        "listeners.ssl.default and ssl_options",
    ),
    (
        "RABBITMQ_MANAGEMENT_SSL_{CERTFILE,KEYFILE,CACERTFILE,DEPTH,VERIFY,FAIL_IF_NO_PEER_CERT}",
        "management.ssl",
    ),
    ("RABBITMQ_{LOAD_DEFINITIONS,DEFINITIONS_FILE}", "definitions.local.path"),
    ("RABBITMQ_VM_MEMORY_HIGH_WATERMARK", "vm_memory_high_watermark.relative or .absolute"),
];

pub(crate) const SETTINGS: &[(&[&str], Apply)] = &[
    (DATA_DIR, keys::DATA_DIR),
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

pub(crate) fn first_set(names: &[&'static str], environment: Environment) -> Option<(&'static str, String)> {
    names.iter().find_map(|name| Some((*name, environment(name).filter(|text| !text.is_empty())?)))
}

pub(crate) fn path_in(names: &[&'static str], environment: Environment) -> Option<PathBuf> {
    first_set(names, environment).map(|(_, text)| text.into())
}

/// Whether the variable's value makes a difference here.
pub(crate) fn is_read(name: &str) -> bool {
    let others = [
        CONFIG_FILE,
        CONFIG_FILES,
        ADVANCED_CONFIG_FILE,
        DATA_VOLUME,
        ERLANG_ARGUMENTS,
        ENABLED_PLUGINS,
        ENABLED_PLUGINS_FILE,
    ];
    SETTINGS.iter().map(|(names, _)| *names).chain(others).any(|names| names.contains(&name))
        || REFUSED.iter().flat_map(|(pattern, _)| expand(pattern)).any(|refused| refused == name)
}

pub(crate) fn place_of(name: &str) -> String {
    format!("environment variable {name}")
}

pub(crate) fn apply(draft: &mut Draft, environment: Environment) -> Result<(), Error> {
    refuse_unsupported(draft, environment)?;
    for (names, apply) in SETTINGS {
        let Some((name, text)) = first_set(names, environment) else { continue };
        let place = place_of(name);
        let value = Value { key: name, name: "", words: &[], text: &text, place: &place };
        apply(draft, &value).map_err(|problem| {
            let secret = name.ends_with("_PASS");
            Error::new(if secret { place.clone() } else { crate::value::with_value(&place, &text) }, problem)
        })?;
    }
    keep_data_on_volume(draft, environment)
}

fn refuse_unsupported(draft: &mut Draft, environment: Environment) -> Result<(), Error> {
    let set = |name: &str| environment(name).filter(|text| !text.is_empty());
    for (pattern, keys) in REFUSED {
        if let Some(name) = expand(pattern).into_iter().find(|name| set(name).is_some()) {
            let problem =
                format!("Leveret does not read it. Set {keys} in the configuration file, and unset it");
            return Err(Error::new(place_of(&name), problem));
        }
    }
    for (name, arguments) in ERLANG_ARGUMENTS.iter().filter_map(|name| Some((name, set(name)?))) {
        let is_setting =
            |word: &str| ["-rabbit", "-conf", "-args_file"].iter().any(|it| word.starts_with(it));
        if arguments.split([' ', '\t', '\n', '"', '\'']).any(is_setting) {
            let problem = "Leveret does not read Erlang terms from a variable. Move its settings to the configuration file";
            return Err(Error::new(place_of(name), problem));
        }
        draft.warn(&place_of(name), "ignored: it tunes the Erlang runtime");
    }
    Ok(())
}

/// The data goes where RabbitMQ's would, since that is where a volume is mounted.
fn keep_data_on_volume(draft: &mut Draft, environment: Environment) -> Result<(), Error> {
    let Some((name, volume)) = first_set(DATA_VOLUME, environment) else { return Ok(()) };
    let (data_dir, on_volume) = (&mut draft.config.data_dir, Path::new(&volume).join("leveret"));
    let absolute = |path: &Path| path::absolute(path).unwrap_or_else(|_| path.to_owned());
    // The image and the service set this variable themselves, so it is no sign of the operator's choice.
    let is_preset = first_set(DATA_DIR, environment).is_some();
    let has_data_elsewhere = !draft.has_data_dir && data_dir.exists() && !on_volume.exists();
    if (is_preset || has_data_elsewhere) && !absolute(data_dir).starts_with(absolute(volume.as_ref())) {
        let (now, meant) = (data_dir.display(), on_volume.display());
        let problem = format!(
            "the data directory is {now}, which is outside it. Set LEVERET_DATA_DIR={meant} and move any data \
             there, or unset this variable"
        );
        return Err(Error::new(place_of(name), problem));
    }
    if !draft.has_data_dir {
        *data_dir = on_volume;
    }
    Ok(())
}
