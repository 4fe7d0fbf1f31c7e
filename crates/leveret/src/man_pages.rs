//! `leveret man-pages`: made from the grammar of the command line, so that the two cannot disagree.

use std::fs;
use std::path::Path;

use anyhow::Context;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use leveret_ctl::Tool;

type Section = (&'static str, &'static [(&'static str, &'static str)]);

/// What the grammar does not know, for the end of the first page.
const SECTIONS: [Section; 2] = [
    (
        "ENVIRONMENT",
        &[
            ("LEVERET_DATA_DIR", "The data directory, for the broker and for the commands that talk to it."),
            ("LEVERET_CONFIG_FILE", "A file in the syntax of rabbitmq.conf."),
            (
                "LEVERET_DEFAULT_USER, LEVERET_DEFAULT_PASS, LEVERET_DEFAULT_VHOST",
                "The first account of a new data directory. RABBITMQ_ may stand in the place of LEVERET_.",
            ),
            ("LEVERET_URL", "The management API of another broker, as http://USER:PASSWORD@HOST:15672."),
        ],
    ),
    (
        "FILES",
        &[
            ("/etc/leveret/leveret.conf", "The configuration of the packaged service."),
            ("/var/lib/leveret", "Its data directory."),
            ("/usr/share/doc/leveret/docs", "The full manual."),
        ],
    ),
];

pub fn write(grammar: clap::Command, directory: &Path) -> anyhow::Result<()> {
    let write_all = || {
        fs::create_dir_all(directory)?;
        write_tree(&built(grammar), &sections(), directory)?;
        // The pages of rabbitmqctl would be those of `leveret ctl`.
        Tool::LINKS
            .into_iter()
            .filter(|tool| tool.name != "rabbitmqctl")
            .try_for_each(|tool| write_link(tool, directory))
    };
    write_all().with_context(|| format!("cannot write the man pages into {}", directory.display()))
}

fn built(grammar: clap::Command) -> clap::Command {
    let mut grammar = grammar.disable_help_subcommand(true);
    grammar.build();
    grammar
}

/// Its page is `leveret-TOOL`, since RabbitMQ's package may be installed too.
fn write_link(tool: Tool, directory: &Path) -> std::io::Result<()> {
    let grammar = tool.grammar().display_name(format!("leveret-{}", tool.name));
    write_tree(&built(grammar), &see_also(), directory)
}

fn write_tree(command: &clap::Command, ending: &Roff, directory: &Path) -> std::io::Result<()> {
    let page = Man::new(command.clone()).source(concat!("Leveret ", env!("CARGO_PKG_VERSION")));
    let mut file = fs::File::create(directory.join(page.get_filename()))?;
    page.render(&mut file)?;
    ending.to_writer(&mut file)?;
    let mut listed = command.get_subcommands().filter(|command| !command.is_hide_set());
    listed.try_for_each(|command| write_tree(command, &see_also(), directory))
}

fn see_also() -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["SEE ALSO"]).text([bold("leveret"), roman("(1)")]);
    roff
}

fn sections() -> Roff {
    let mut roff = Roff::new();
    for (heading, entries) in SECTIONS {
        roff.control("SH", [heading]);
        for (name, meaning) in entries {
            roff.control("TP", []).text([bold(*name)]).text([roman(*meaning)]);
        }
    }
    roff
}
