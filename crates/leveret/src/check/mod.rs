//! `leveret check`. As with `diff`, the exit code is 0 if all is well, 1 for damage, and 2 if there is no answer.

mod report;

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use leveret_check::Checkup;
use leveret_store::RealDisk;

use crate::data_directory::DataDirectory;
use crate::gauge::Gauge;

/// Progress is shown only for a larger directory.
const QUICKLY_READ_BYTES: u64 = 128 << 20;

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
    let (path, mut gauge) = (directory.path()?, Gauge::new("read"));
    if repair {
        refuse_other_owner(&path)?;
    }
    let checkup = Checkup::run(Arc::new(RealDisk), &path, &mut move |done_bytes, total_bytes| {
        if total_bytes > QUICKLY_READ_BYTES {
            gauge.show(done_bytes, total_bytes);
        }
    })?;
    let (report, mut out) = (report::findings(&checkup), io::stdout());
    write!(out, "{report}")?;
    if checkup.is_sound() {
        return Ok(ExitCode::SUCCESS);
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

/// Files that root has written would stop a broker that runs as another user.
fn refuse_other_owner(path: &Path) -> anyhow::Result<()> {
    let Ok(owner) = path.join("format").metadata().or_else(|_| path.metadata()).map(|it| it.uid()) else {
        return Ok(());
    };
    anyhow::ensure!(
        owner == rustix::process::geteuid().as_raw(),
        "the files in {} belong to the user with id {owner}, who could not read what this repair writes; run \
         it as that user, for example after `sudo -u '#{owner}'`",
        path.display()
    );
    Ok(())
}
