//! `leveret ctl` against a real broker.

mod accounts;
mod checks;
mod command_line;
mod node;
mod reaching;
mod topology;

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::{Broker, leveret};

#[derive(Debug)]
struct Run {
    code: i32,
    output: String,
    complaint: String,
}

impl Run {
    fn of(command: &mut Command, input: &str) -> Self {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input.as_bytes()).unwrap();
        drop(writer);
        let ended = command.stdin(Stdio::from(reader)).output().unwrap();
        let [output, complaint] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: ended.status.code().unwrap(), output, complaint }
    }

    #[track_caller]
    fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.output
    }

    #[track_caller]
    fn fails(self, code: i32, words: &str) {
        assert!(self.code == code && self.complaint.contains(words), "{self:?}");
    }
}

/// The words of `line` are separated by single spaces.
fn ctl(line: &str) -> Command {
    let mut command = leveret();
    command.arg("ctl").args(line.split(' '));
    command
}

fn over_http(url: &str, line: &str) -> Run {
    Run::of(ctl(line).env("LEVERET_URL", url), "")
}

impl Broker {
    /// As the broker's owner.
    fn ctl(&self, line: &str) -> Run {
        self.ctl_with_input(line, "")
    }

    fn ctl_with_input(&self, line: &str, input: &str) -> Run {
        Run::of(ctl(line).env("LEVERET_DATA_DIR", self.data_directory()), input)
    }

    /// The output without banner or header.
    #[track_caller]
    fn says(&self, line: &str) -> String {
        self.ctl(&format!("-s {line}")).succeeds()
    }

    fn url_for(&self, login: &str) -> String {
        format!("http://{login}@{}", self.address("HTTP"))
    }
}
