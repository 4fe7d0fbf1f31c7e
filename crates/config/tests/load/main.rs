//! Loads real files through the public interface.

mod auth;
mod cluster;
mod environment;
mod files;
mod formation;
mod ldap;
mod oauth2;
mod overrides;
mod protocols;
mod rabbitmq_files;
mod refusals;
mod settings;
mod stream;
mod syntax;
mod tls;

use std::net::SocketAddr;

use leveret_config::{Config, Loaded, load};
use tempfile::TempDir;

/// A directory that files name as `$(DIR)`, and that messages call `DIR`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with("some.pem", "")
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    fn load(&self, file: Option<&str>, variables: &[(&str, &str)]) -> Result<Loaded, String> {
        let directory = self.0.path().to_str().unwrap();
        let environment = |name: &str| {
            let found = variables.iter().chain(&[("DIR", "DIR")]).find(|(each, _)| *each == name);
            found.map(|(_, value)| value.replace("DIR", directory))
        };
        let file = file.map(|name| self.0.path().join(name));
        let mut loaded = load(file.as_deref(), &environment)
            .map_err(|error| error.to_string().replace(directory, "DIR"))?;
        loaded.warnings.iter_mut().for_each(|warning| *warning = warning.replace(directory, "DIR"));
        Ok(loaded)
    }
}

fn load_with(text: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Loaded, String> {
    Folder::new().with("a.conf", text).load(Some("a.conf"), variables)
}

#[track_caller]
fn loaded(text: impl AsRef<[u8]>) -> Loaded {
    load_with(text, &[]).unwrap()
}

/// The configuration of a file that gives no warning.
#[track_caller]
fn config(text: impl AsRef<[u8]>) -> Config {
    let Loaded { config, warnings } = loaded(text);
    assert_eq!(warnings, [""; 0]);
    config
}

#[track_caller]
fn error(text: impl AsRef<[u8]>) -> String {
    load_with(text, &[]).unwrap_err()
}

#[track_caller]
fn assert_has(message: &str, part: &str) {
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}
