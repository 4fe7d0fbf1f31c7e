//! A row of the table of commands.

use clap::{Arg, ArgAction};

use crate::call::Call;
use crate::failure::Outcome;
use crate::listing::Listing;

pub(crate) struct Command {
    pub name: &'static str,
    pub about: &'static str,
    pub takes: &'static [Argument],
    /// Printed first, unless quiet. `{name}` stands for the argument of that name.
    pub banner: &'static str,
    pub action: Action,
}

pub(crate) enum Action {
    Run(fn(&Call) -> Outcome),
    List(Listing),
}

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Required(&'static str),
    Optional(&'static str),
    /// Any number of words, to the end of the line.
    Several(&'static str),
    /// `--name`, and its help.
    Switch(&'static str, &'static str),
    /// A switch that has a letter too.
    Letter(char, &'static str, &'static str),
    /// `--name VALUE`, its default (or nothing), and its help.
    Setting(&'static str, &'static str, &'static str),
    /// A setting without a default that has a letter too.
    LetterSetting(char, &'static str, &'static str),
}

impl Command {
    pub fn parser(&self) -> clap::Command {
        let parser = clap::Command::new(self.name).about(self.about);
        let parser = parser.args(self.takes.iter().map(|argument| argument.parser()));
        match &self.action {
            Action::Run(_) => parser,
            Action::List(listing) => parser.arg(listing.parser()),
        }
    }
}

impl Argument {
    fn parser(self) -> Arg {
        match self {
            Self::Required(name) => Arg::new(name).required(true).allow_negative_numbers(true),
            Self::Optional(name) => Arg::new(name).allow_negative_numbers(true),
            Self::Several(name) => Arg::new(name).num_args(0..),
            Self::Switch(name, help) => Arg::new(name).long(name).help(help).action(ArgAction::SetTrue),
            Self::Letter(letter, name, help) => Self::Switch(name, help).parser().short(letter),
            Self::LetterSetting(letter, name, help) => Self::Setting(name, "", help).parser().short(letter),
            Self::Setting(name, default, help) => Arg::new(name)
                .long(name)
                .help(help)
                .allow_negative_numbers(true)
                .default_value((!default.is_empty()).then_some(default)),
        }
    }
}
