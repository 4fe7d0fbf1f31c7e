//! Applies the files, and then the environment, to the defaults.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::draft::Draft;
use crate::environment::{self, Environment};
use crate::files::Setting;
use crate::formation::LIST_KEY;
use crate::interpolation::{Failure, interpolate};
use crate::keys::Rule;
use crate::lookup::{self, Row};
use crate::sources::Sources;
use crate::syntax::{Form, NOT_A_SETTING};
use crate::value::{Value, with_value};
use crate::{Config, Error};

#[derive(Clone, Debug, PartialEq)]
pub struct Loaded {
    pub config: Config,
    /// For the log, one line each.
    pub warnings: Vec<String>,
}

/// Reads `file`, or else the file that the environment names, if any. Environment variables win over it.
pub fn load(file: Option<&Path>, env: &dyn Fn(&str) -> Option<String>) -> Result<Loaded, Error> {
    let Sources { settings, replaced, env_file, plugins } = Sources::read(file, env)?;
    let env: Environment = &|name| env_file.variable(name, env);
    let last: HashMap<_, _> = settings.iter().map(|setting| (identity(setting), setting)).collect();
    let mut draft = Draft::default();
    match plugins.read() {
        Ok(plugins) => draft.listeners.plugins = plugins,
        // It can leave no more than a port closed.
        Err(error) => draft.warn(&error.to_string(), "no plugin counts as enabled"),
    }
    draft.config.plugins.source = plugins;
    for (place, by) in replaced {
        draft.warn(&place, &format!("ignored: it is set again in {by}"));
    }
    for setting in &settings {
        let place = format!("{}: {}", setting.origin, setting.key);
        let row = lookup::find(&setting.key);
        match (last.get(&identity(setting)).filter(|last| !std::ptr::eq(**last, setting)), row) {
            (None, Some((row, name))) => apply(&mut draft, setting, &place, (row, name), env)?,
            (None, None) => unknown(&mut draft, setting, &place)?,
            (Some(last), Some((row, _))) if last.value.text != setting.value.text && has_effect(row.rule) => {
                draft.warn(&place, &format!("ignored: it is set again in {}", last.origin));
                draft.cluster.formation.replaced_nodes +=
                    usize::from(setting.key.to_string().starts_with(LIST_KEY));
            }
            (Some(_), _) => {}
        }
    }
    environment::apply(&mut draft, env)?;
    draft.finish(env)
}

/// The data directory that `load` would give. A tool needs no more, and may lack the variables and the files that
/// other keys name.
pub fn find_data_dir(file: Option<&Path>, env: &dyn Fn(&str) -> Option<String>) -> Result<PathBuf, Error> {
    let Sources { settings, env_file, .. } = Sources::read(file, env)?;
    let env: Environment = &|name| env_file.variable(name, env);
    let mut draft = Draft::default();
    for setting in settings.iter().rev() {
        let place = format!("{}: {}", setting.origin, setting.key);
        match lookup::find(&setting.key) {
            Some((row, name)) if row.pattern == "data_dir" && !draft.has_data_dir => {
                apply(&mut draft, setting, &place, (row, name), env)?;
            }
            Some(_) => {}
            // It may be this key, misspelt.
            None => unknown(&mut draft, setting, &place)?,
        }
    }
    environment::apply(&mut draft, env)?;
    Ok(draft.config.data_dir)
}

/// What two lines share when one repeats the other. Letter case counts only in a user's name, a scope's
/// alias and a signing key's id.
fn identity(setting: &Setting) -> (String, &str) {
    let name = lookup::find(&setting.key).map_or("", |(_, name)| name);
    let has_exact_names = |word: &String| {
        ["loopback_users", "default_users", "auth_oauth2"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    let is_exact = setting.key.0.first().is_some_and(has_exact_names);
    (setting.key.to_string().to_lowercase(), if is_exact { name } else { "" })
}

fn has_effect(rule: Rule) -> bool {
    matches!(rule, Rule::Honoured(_) | Rule::Password(_) | Rule::Required(..))
}

fn apply(
    draft: &mut Draft,
    setting: &Setting,
    place: &str,
    (row, name): (&Row, &str),
    environment: Environment,
) -> Result<(), Error> {
    let written = &setting.value;
    let secret = matches!(row.rule, Rule::Password(_));
    // The value is shown as it was written, because a variable in it may hold a secret.
    let error = |problem: String| {
        let is_hidden = secret || written.form == Form::Term;
        Error::new(if is_hidden { place.to_owned() } else { with_value(place, &written.text) }, problem)
    };
    if has_effect(row.rule) && written.text.is_empty() && written.form == Form::Bare {
        return Err(Error::new(place, "the value is missing; one that starts with # needs single quotes"));
    }
    let text = match interpolate(&written.text, environment) {
        _ if written.form == Form::Term => written.text.clone(),
        Ok(text) => text,
        Err(_) if !has_effect(row.rule) => String::new(),
        Err(Failure::TooLong) => return Err(error("the value is over the limit of 64 KiB".into())),
        Err(Failure::Unset(_)) if secret => {
            return Err(error("the environment variable in its $(...) is not set".into()));
        }
        Err(Failure::Unset(name)) => {
            return Err(error(format!("the environment variable {name} is not set")));
        }
    };
    let value = Value { key: &row.pattern, name, words: &setting.key.0, text: &text, place };
    match row.rule {
        Rule::Honoured(apply) | Rule::Password(apply) => {
            match written.form {
                Form::CutAtHash => {
                    draft.warn(place, "the value ends at the #: to keep it, use single quotes")
                }
                Form::DoubleQuoted if secret => {
                    draft
                        .warn(place, "Leveret drops the double quotes, which RabbitMQ keeps in the password");
                }
                _ => {}
            }
            apply(draft, &value).map_err(|problem| error(problem.to_string()))
        }
        Rule::Fixed(usual, _) | Rule::Required(usual, _) if value.is_any_of(usual) => Ok(()),
        Rule::Ignored(reason) | Rule::Fixed(_, reason) => {
            draft.warn(place, &format!("ignored: {reason}"));
            Ok(())
        }
        Rule::Discovery(reason) => {
            draft.cluster.formation.note_backend_key(&value);
            draft.warn(place, &format!("ignored: {reason}"));
            Ok(())
        }
        Rule::Required(usual, reason) => Err(error(format!(
            "{reason}. Remove the line to start without it; accepted: {}",
            usual.join(", ")
        ))),
        Rule::Refused(reason) => {
            Err(Error::new(place, format!("{reason}. Remove the line to start without it")))
        }
    }
}

/// A key that resembles no known one may belong to another version of RabbitMQ, or to a plugin.
fn unknown(draft: &mut Draft, setting: &Setting, place: &str) -> Result<(), Error> {
    // The last line of a wrapped base64 secret looks like a key with no value.
    if setting.value.text.trim_matches('=').is_empty() && setting.value.form != Form::Term {
        return Err(Error::new(&setting.origin, NOT_A_SETTING));
    }
    let key = setting.key.to_string().to_uppercase();
    if key.starts_with("RABBITMQ_") || key.starts_with("LEVERET_") {
        return Err(Error::new(place, "this is an environment variable, which has no effect in this file"));
    }
    if let Some(meant) = lookup::suggest(&setting.key) {
        return Err(Error::new(place, format!("unknown key: did you mean {meant}?")));
    }
    if lookup::is_near_a_known_key(&setting.key) {
        return Err(Error::new(place, "unknown key. Correct it, or remove the line to start without it"));
    }
    if lookup::concerns_security(&setting.key) {
        return Err(Error::new(place, "unknown security setting. Remove the line to start without it"));
    }
    draft.warn(place, "ignored: Leveret does not know this key");
    Ok(())
}
