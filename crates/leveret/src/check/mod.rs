//! `leveret check`. As with `diff`, the exit code is 0 if all is well, 1 for damage, and 2 if there is no answer.

mod report;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use leveret_check::Checkup;
use leveret_store::RealDisk;

use crate::data_directory::DataDirectory;
use crate::progress_bar::ProgressBar;

/// Progress is shown only for a larger directory.
const QUICKLY_READ_BYTES: u64 = 128 << 20;

/// A repair would leave this node's journal different from the others'.
const ADVICE_FOR_MEMBERS: &str = "Empty the directory, and the node fetches the data from the others. If those are lost \
                                  for good, run `leveret detach`, and then repair it.";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    directory: DataDirectory,
    /// Save all that can be saved, keep the damaged files, and list what is lost
    #[arg(long)]
    repair: bool,
}

pub fn run(arguments: Arguments) -> ExitCode {
    check(arguments).unwrap_or_else(|error| {
        eprintln!("leveret: {error:#}");
        ExitCode::from(2)
    })
}

fn check(Arguments { directory, repair }: Arguments) -> anyhow::Result<ExitCode> {
    let (path, mut progress_bar) = (directory.path()?, ProgressBar::new("read"));
    let is_member = leveret_replication::is_member(&path);
    if repair {
        anyhow::ensure!(!is_member, "{} belongs to a cluster. {ADVICE_FOR_MEMBERS}", path.display());
        DataDirectory::refuse_other_owner(&path)?;
    }
    let checkup = Checkup::run(Arc::new(RealDisk), &path, &mut move |done_bytes, total_bytes| {
        if total_bytes > QUICKLY_READ_BYTES {
            progress_bar.show(done_bytes, total_bytes);
        }
    })?;
    let (report, mut out) = (report::findings(&checkup), io::stdout());
    write!(out, "{report}")?;
    let membership = leveret_replication::check_membership(&path);
    if checkup.is_sound() && membership.is_ok() {
        return Ok(ExitCode::SUCCESS);
    }
    if is_member {
        membership.or_else(|damage| writeln!(out, "But {damage}"))?;
        writeln!(out, "\nNothing was changed. {ADVICE_FOR_MEMBERS}")?;
        return Ok(ExitCode::FAILURE);
    }
    if !repair {
        let path = path.display();
        writeln!(out, "\nNothing was changed. Restore a backup, or accept this with:")?;
        writeln!(out, "  leveret check --data-dir {path} --repair")?;
        return Ok(ExitCode::FAILURE);
    }
    let repaired = checkup.repair(&report).context("the repair is not finished, and can be run again")?;
    write!(out, "{}", report::repair(&repaired))?;
    Ok(ExitCode::SUCCESS)
}
