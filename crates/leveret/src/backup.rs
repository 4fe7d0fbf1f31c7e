//! `leveret backup`: copies a data directory, whether or not a broker is running in it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use leveret_ctl::{counted, size};
use leveret_store::{Copied, RealDisk, back_up};

use crate::data_directory::DataDirectory;
use crate::progress_bar::ProgressBar;
use crate::serve::allow_every_descriptor;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: DataDirectory,
    /// A new or empty directory. To restore the copy, start a broker with it as its data directory
    #[arg(value_name = "TARGET")]
    target: PathBuf,
}

pub fn run(Arguments { source, target }: Arguments) -> anyhow::Result<()> {
    // Every file is held open until it is copied.
    allow_every_descriptor();
    let (source, mut progress_bar) = (source.path()?, ProgressBar::new("copied"));
    let Copied { files, bytes } = back_up(Arc::new(RealDisk), &source, &target, &mut move |done, total| {
        progress_bar.show(done, total)
    })?;
    let (files, bytes) = (counted(files as u64, "file"), size(bytes));
    Ok(writeln!(io::stdout(), "Backed up {} to {}: {files}, {bytes}.", source.display(), target.display())?)
}
