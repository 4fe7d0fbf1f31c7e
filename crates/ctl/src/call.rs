//! One run of a command: its arguments, its client, and its output.

use std::path::PathBuf;
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::ArgMatches;
use serde_json::Value;

use crate::command::{Action, Command};
use crate::command_line::Options;
use crate::failure::{Exit, Failure, IfMissing, Outcome};
use crate::printer::Printer;
use crate::{Client, Error, Method, Route, commands, node_name};

pub(crate) const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Call<'a> {
    command: &'a Command,
    arguments: &'a ArgMatches,
    pub timeout: Option<Duration>,
    pub client: Client,
    pub config_file: Option<PathBuf>,
    pub printer: Printer,
}

impl<'a> Call<'a> {
    pub fn new(command: &'a Command, arguments: &'a ArgMatches, options: Options) -> Result<Self, Failure> {
        let usual = match (&command.action, command.name) {
            (Action::List(_), _) | (_, "ping" | "status" | "cluster_status") => Some(USUAL_TIMEOUT),
            (_, name) if name.starts_with("list_stream") || name == "stream_status" => Some(USUAL_TIMEOUT),
            (_, name) if commands::is_health_check(name) => Some(USUAL_TIMEOUT),
            (_, "await_startup" | "wait" | "await_online_nodes") => Some(5 * USUAL_TIMEOUT),
            _ => None,
        };
        let timeout = options.timeout.or(usual);
        let client = options.target.client(timeout)?;
        options.node.map_or(Ok(()), |node| node_name::check(&node, &client))?;
        let config_file = options.target.config_file();
        Ok(Self { command, arguments, timeout, client, config_file, printer: options.printer })
    }

    pub fn optional(&self, name: &str) -> Option<&'a str> {
        self.words(name).next()
    }

    /// The argument of that name, or the empty string if it was left out.
    pub fn word(&self, name: &str) -> &'a str {
        self.optional(name).unwrap_or_default()
    }

    pub fn words(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.arguments.get_many::<String>(name).into_iter().flatten().map(String::as_str)
    }

    pub fn switch(&self, name: &str) -> bool {
        self.arguments.get_flag(name)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Failure> {
        let parse = |text: &str| {
            text.parse().map_err(|_| Failure::usage(format!("{name} must be a whole number, not \"{text}\"")))
        };
        self.optional(name).map(parse).transpose()
    }

    pub fn json(&self, name: &str) -> Result<Value, Failure> {
        serde_json::from_str(self.word(name)).map_err(|cause| {
            Failure::new(Exit::Unavailable, format!("Could not parse JSON document: {cause}"))
        })
    }

    /// Puts the arguments in the place of each `{name}`.
    pub fn fill(&self, template: &str) -> String {
        let mut parts = template.split(['{', '}']);
        let mut text = String::new();
        while let Some(literal) = parts.next() {
            text += literal;
            text +=
                &parts.next().map(|name| self.words(name).collect::<Vec<_>>().join(", ")).unwrap_or_default();
        }
        text
    }

    /// Makes a route from a template such as `queues/{vhost}/{queue}`.
    pub fn route(&self, template: &str) -> Route {
        Route::new(template.split('/').map(|segment| self.fill(segment)))
    }

    pub fn get(&self, template: &str) -> Result<Value, Error> {
        self.client.get(&self.route(template))
    }

    pub fn delete(&self, template: &str) -> Result<Value, Error> {
        self.client.send(Method::DELETE, &self.route(template), &Value::Null)
    }

    /// Makes a change whose answer says no more than that it worked.
    pub fn change(&self, method: Method, template: &str, body: Value) -> Outcome {
        match self.client.send(method, &self.route(template), &body).allow_missing()? {
            Some(_) => Ok(()),
            None => Err(self.name_the_missing(template)),
        }
    }

    pub fn put(&self, template: &str, body: Value) -> Outcome {
        self.change(Method::PUT, template, body)
    }

    /// Deletes what may be gone already, from a virtual host or user that must exist.
    pub fn clear(&self, template: &str) -> Outcome {
        match self.delete(template).allow_missing()? {
            Some(_) => Ok(()),
            None => self.check_owners(template),
        }
    }

    /// After a 404 from the route of `template`, finds out whether its virtual host or user is what is missing.
    pub fn name_the_missing(&self, template: &str) -> Failure {
        let unknown = || Failure::new(Exit::Data, format!("the broker has no /api/{}", self.fill(template)));
        self.check_owners(template).err().unwrap_or_else(unknown)
    }

    pub fn check_owners(&self, template: &str) -> Outcome {
        if template.contains("{vhost}") {
            self.get("vhosts/{vhost}")
                .if_missing(Exit::Data, self.fill("Virtual host '{vhost}' does not exist"))?;
        }
        if template.contains("{username}") {
            let complaint = self.fill("User \"{username}\" does not exist");
            self.get("users/{username}").if_missing(Exit::Unavailable, complaint)?;
        }
        Ok(())
    }

    /// Asks again and again, until `not_ready_reason` finds none or the time is up.
    pub fn wait(
        &self,
        complaint: &str,
        not_ready_reason: impl Fn() -> Result<Option<String>, Error>,
    ) -> Outcome {
        let start = Instant::now();
        while let Some(not_ready_reason) = not_ready_reason()? {
            if self.timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                return Err(Failure::new(Exit::Timeout, format!("{complaint}: {not_ready_reason}")));
            }
            sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// Why the broker cannot serve clients yet. This needs no login: a node that has no data knows no
    /// user, and asking it with a password would only use up the allowance of failed logins.
    pub fn why_not_ready(&self) -> Result<Option<String>, Error> {
        match self.get("health/checks/ready-to-serve-clients") {
            Err(error) if error.is_temporary() => Ok(Some(error.to_string())),
            answer => answer.map(|_| None),
        }
    }

    pub fn announce(&self) -> Outcome {
        self.command.banner.lines().try_for_each(|line| self.printer.remark(&self.fill(line)))
    }
}
