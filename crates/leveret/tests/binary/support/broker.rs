//! `leveret serve` on free ports, with a directory of its own.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::log::Log;
use super::wait_until;

/// The binary, untouched by the settings in the environment of whoever runs the tests.
pub fn leveret() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_leveret"));
    command.env_clear().stdin(Stdio::null());
    command
}

fn serve(directory: &Path) -> Command {
    let mut command = leveret();
    command.current_dir(directory).args(["serve", "--data-dir", "data", "--config", "leveret.conf"]);
    command.args(["--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
    command
}

fn spawn(directory: &Path) -> (Child, Log) {
    let (output, writer) = std::io::pipe().unwrap();
    let process = serve(directory).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    (process, Log::follow(output))
}

/// Dropping it kills the process, and shows its log if the test has failed.
pub struct Broker {
    process: Child,
    log: Log,
    directory: TempDir,
}

impl Broker {
    pub fn start() -> Self {
        Self::configured(&[])
    }

    /// With these lines in its configuration file. The log level must stay at `info` or below.
    pub fn configured(lines: &[&str]) -> Self {
        Self::prepared(lines, |_| ())
    }

    /// `prepare` is given the path of the data directory, which is not there yet.
    pub fn prepared(lines: &[&str], prepare: impl FnOnce(&Path)) -> Self {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        prepare(&directory.path().join("data"));
        std::fs::write(directory.path().join("leveret.conf"), lines.join("\n")).unwrap();
        let (process, log) = spawn(directory.path());
        let broker = Self { process, log, directory };
        broker.wait_for_log("Leveret is ready");
        broker
    }

    /// After `terminate` or `kill`. The ports are new ones.
    pub fn start_again(&mut self) {
        assert!(self.process.try_wait().unwrap().is_some(), "the broker still runs");
        (self.process, self.log) = spawn(self.directory.path());
        self.wait_for_log("Leveret is ready");
    }

    /// For the next start.
    pub fn reconfigure(&self, lines: &[&str]) {
        std::fs::write(self.directory.path().join("leveret.conf"), lines.join("\n")).unwrap();
    }

    pub fn restart(&mut self) {
        assert!(self.terminate().success());
        self.start_again();
    }

    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(self.pid(), Signal::TERM).unwrap();
        self.wait_for_exit()
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.wait_for_exit();
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the broker exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    /// The command that started it.
    pub fn command(&self) -> Command {
        serve(self.directory.path())
    }

    pub fn data_directory(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub fn address(&self, protocol: &str) -> SocketAddr {
        self.log.address(protocol)
    }

    pub fn amqp_url(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.address("AMQP"))
    }

    pub fn http_url(&self) -> String {
        format!("http://guest:guest@{}", self.address("HTTP"))
    }

    /// What this run has written so far, to either output.
    pub fn log(&self) -> String {
        self.log.text()
    }

    /// The first line of this run's log that contains `words`.
    #[track_caller]
    pub fn wait_for_log(&self, words: &str) -> String {
        self.log.wait_for(words)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
        if std::thread::panicking() {
            eprintln!("The broker's log:\n{}", self.log());
        }
    }
}
