//! `leveret detach`: makes a single node of what is left of a cluster.

use std::io::{self, Write};

use crate::data_directory::DataDirectory;

pub fn run(directory: DataDirectory) -> anyhow::Result<()> {
    let path = directory.path()?;
    anyhow::ensure!(leveret_replication::is_member(&path), "{} does not belong to a cluster", path.display());
    DataDirectory::refuse_other_owner(&path)?;
    leveret_replication::detach(&path)?;
    let advice =
        "Start it alone, or with empty nodes to found a new cluster. Never start the old nodes again.";
    Ok(writeln!(io::stdout(), "{} is now that of a single node.\n{advice}", path.display())?)
}
