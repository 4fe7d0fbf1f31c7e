//! Which files are read, and in what order.
//!
//! RabbitMQ reads several files of its configuration directory unasked. To pass one over could drop a security
//! setting without a word, so each is read here too, or stops the start.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::env_file::EnvFile;
use crate::environment::{
    ADVANCED_CONFIG_FILE, CONF_ENV_FILE, CONFIG_DIR, CONFIG_FILE, CONFIG_FILES, Environment, path_in,
};
use crate::files::{Files, Setting, listed_files, matching_files};
use crate::plugins::PluginSource;

const MAIN_FILE: &str = "rabbitmq.conf";
const ENV_FILE: &str = "rabbitmq-env.conf";
const ERLANG_FILES: [&str; 2] = ["rabbitmq.config", "advanced.config"];

pub(crate) struct Sources {
    /// In the order in which they were read.
    pub settings: Vec<Setting>,
    /// As in [`Files`].
    pub replaced: Vec<(String, String)>,
    pub env_file: EnvFile,
    pub plugins: PluginSource,
}

impl Sources {
    pub fn read(flag: Option<&Path>, process: Environment) -> Result<Self, Error> {
        let mut files = Files::default();
        let mut directories = rabbitmq_directories(flag, process);
        let beside =
            || directories.iter().map(|directory| directory.join(ENV_FILE)).find(|file| file.exists());
        let env_file = match path_in(CONF_ENV_FILE, process).or_else(beside).filter(|file| file.exists()) {
            Some(path) => EnvFile::parse(&path, &files.read_text(&path)?)?,
            None => EnvFile::default(),
        };

        // That file may name the others.
        let environment: Environment = &|name| env_file.variable(name, process);
        for directory in rabbitmq_directories(flag, environment) {
            if !directories.contains(&directory) {
                directories.push(directory);
            }
        }
        let implied = directories.iter().flat_map(|directory| ERLANG_FILES.map(|name| directory.join(name)));
        let advanced = path_in(ADVANCED_CONFIG_FILE, environment);
        let stems = [path_in(CONFIG_FILE, environment).filter(|_| flag.is_none()), advanced.clone()];
        let named =
            stems.into_iter().flatten().map(|stem| stem.with_added_extension("config")).chain(advanced);
        let mut erlang_files: Vec<PathBuf> = Vec::new();
        for file in implied.chain(named).filter(|file| file.exists()) {
            erlang_files.retain(|earlier| earlier.canonicalize().ok() != file.canonicalize().ok());
            erlang_files.push(file);
        }

        let mut paths = match main_path(flag, environment) {
            Some(main) if main.is_dir() => conf_files(&main)?,
            main => Vec::from_iter(main),
        };
        for conf_d in directories.iter().map(|directory| directory.join("conf.d")).filter(|it| it.is_dir()) {
            paths.extend(conf_files(&conf_d)?);
        }
        if let Some(more) = path_in(CONFIG_FILES, environment) {
            paths.extend(further_files(&more)?);
        }
        // A variable may name `old` for `old.config`, and then there is no other main file.
        paths.retain(|path| path.exists() || !erlang_files.contains(&path.with_added_extension("config")));
        paths.iter().try_for_each(|path| files.read_file(path, 0))?;
        erlang_files.iter().try_for_each(|path| files.read_erlang_terms(path))?;
        let plugins = PluginSource::among(&directories, environment);
        Ok(Self { settings: files.settings, replaced: files.replaced, env_file, plugins })
    }
}

fn main_path(flag: Option<&Path>, environment: Environment) -> Option<PathBuf> {
    let usual = || Some(path_in(CONFIG_DIR, environment)?.join(MAIN_FILE)).filter(|file| file.exists());
    flag.map(Path::to_owned)
        .or_else(|| path_in(CONFIG_FILE, environment).map(with_implied_extension))
        .or_else(usual)
}

/// RabbitMQ lets the variable leave out `.conf`, and older manuals told people to.
fn with_implied_extension(path: PathBuf) -> PathBuf {
    let extended = path.with_added_extension("conf");
    if !path.is_file() && extended.is_file() { extended } else { path }
}

fn rabbitmq_directories(flag: Option<&Path>, environment: Environment) -> Vec<PathBuf> {
    let of_main = main_path(flag, environment).and_then(|main| {
        if main.is_dir() {
            return Some(main);
        }
        let directory = main.parent()?;
        (main.ends_with(MAIN_FILE) || directory.ends_with("rabbitmq")).then(|| directory.to_owned())
    });
    let mut directories: Vec<_> = of_main.into_iter().chain(path_in(CONFIG_DIR, environment)).collect();
    directories.dedup();
    directories
}

fn conf_files(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = listed_files(directory)?;
    files.retain(|file| file.extension().is_some_and(|it| it == "conf") && !file.ends_with(ENV_FILE));
    Ok(files)
}

/// As in RabbitMQ: all files of a directory, whatever their names end in, or those that match a pattern.
fn further_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let pattern = path.to_string_lossy();
    let mut files = if path.is_dir() {
        listed_files(path)?
    } else if pattern.contains(['*', '?']) {
        matching_files(&pattern)
            .map_err(|cause| Error::new(&pattern, format!("cannot list the files: {cause}")))?
    } else {
        vec![path.to_owned()]
    };
    files.retain(|file| !file.is_dir());
    Ok(files)
}
