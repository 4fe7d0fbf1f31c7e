//! `rabbitmq-env.conf`. It is a shell script, of which plain assignments are read and nothing is run.

use std::collections::HashMap;
use std::path::Path;

use crate::Error;
use crate::environment::{self, Environment};

const PREFIX: &str = "RABBITMQ_";
const NEEDS_SHELL: &str =
    "Leveret runs no shell, and reads only lines such as NAME=value or NAME='value' here";

#[derive(Default)]
pub(crate) struct EnvFile(HashMap<String, String>);

impl EnvFile {
    /// No error quotes a line, which may hold a password.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let mut variables = HashMap::new();
        for (line, number) in text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') || line.starts_with("ulimit ") {
                continue;
            }
            let refusal = || Error::new(format_args!("{}, line {number}", path.display()), NEEDS_SHELL);
            let (name, written) = assignment(line).ok_or_else(refusal)?;
            // The file may leave out the prefix.
            let full_name =
                if name.starts_with(PREFIX) { name.to_owned() } else { format!("{PREFIX}{name}") };
            match literal(written) {
                Some(value) => variables.extend([(name.to_owned(), value.clone()), (full_name, value)]),
                None if environment::is_read(&full_name) || has_second_command(written) => {
                    return Err(refusal());
                }
                None => {}
            }
        }
        Ok(Self(variables))
    }

    /// As in RabbitMQ, the process's environment wins over the file.
    pub fn variable(&self, name: &str, process: Environment) -> Option<String> {
        match process(name) {
            Some(value) if !value.is_empty() => Some(value),
            empty => self.0.get(name).cloned().or(empty),
        }
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, written) = line.strip_prefix("export ").unwrap_or(line).trim_start().split_once('=')?;
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, written))
}

/// `None` if only a shell can tell the value.
fn literal(written: &str) -> Option<String> {
    let is_single_quoted = written.starts_with('\'') && written.matches('\'').count() == 2;
    let is_bare = !written.starts_with(['\'', '"']);
    let code = if is_bare { written.split(" #").next()? } else { written };
    if (code.contains(['$', '`']) && !is_single_quoted) || (is_bare && code.contains([';', '&', '|', '~'])) {
        return None;
    }
    match shlex::split(written)?.as_slice() {
        [] => Some(String::new()),
        [word] => Some(word.clone()),
        _ => None,
    }
}

/// Whether another assignment may follow on the line, which must not be passed over with the first.
fn has_second_command(written: &str) -> bool {
    written.split([' ', '\t', ';']).skip(1).any(|word| assignment(word).is_some())
}
