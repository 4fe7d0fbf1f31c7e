//! Runs of `leveret ctl`, and of other commands that end.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{Broker, leveret};

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub output: String,
    pub complaint: String,
}

impl Run {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input.as_bytes()).unwrap();
        drop(writer);
        let ended = command.stdin(Stdio::from(reader)).output().unwrap();
        let [output, complaint] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: ended.status.code().unwrap(), output, complaint }
    }

    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.output
    }

    #[track_caller]
    pub fn fails(self, code: i32, words: &str) {
        assert!(self.code == code && self.complaint.contains(words), "{self:?}");
    }
}

/// The words of `line` are separated by single spaces.
pub fn ctl(line: &str) -> Command {
    let mut command = leveret();
    command.arg("ctl").args(line.split(' '));
    command
}

pub fn over_http(url: &str, line: &str) -> Run {
    Run::of(ctl(line).env("LEVERET_URL", url), "")
}

impl Broker {
    /// As the broker's owner.
    pub fn ctl(&self, line: &str) -> Run {
        self.ctl_with_input(line, "")
    }

    pub fn ctl_with_input(&self, line: &str, input: &str) -> Run {
        Run::of(ctl(line).env("LEVERET_DATA_DIR", self.data_directory()), input)
    }

    /// Another command than `ctl`, as the broker's owner.
    pub fn run(&self, line: &str, input: &str) -> Run {
        Run::of(leveret().args(line.split(' ')).env("LEVERET_DATA_DIR", self.data_directory()), input)
    }

    /// The output without banner or header.
    #[track_caller]
    pub fn says(&self, line: &str) -> String {
        self.ctl(&format!("-s {line}")).succeeds()
    }

    pub fn url_for(&self, login: &str) -> String {
        format!("http://{login}@{}", self.address("HTTP"))
    }
}
