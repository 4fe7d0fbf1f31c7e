//! How the commands for a data directory find it: as `serve` does.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct DataDirectory {
    /// The broker's data directory [default: LEVERET_DATA_DIR, the configuration's, or ./leveret-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The broker's configuration file, if that names the directory
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl DataDirectory {
    pub fn path(self) -> anyhow::Result<PathBuf> {
        let path = match self.data_dir {
            Some(path) => path,
            None => leveret_config::find_data_dir(self.config.as_deref(), &|name| std::env::var(name).ok())?,
        };
        anyhow::ensure!(
            !matches!(path.try_exists(), Ok(false)),
            "{} does not exist; name the broker's data directory with --data-dir",
            path.display()
        );
        Ok(path)
    }

    /// Files that root has written would stop a broker that runs as another user.
    pub fn refuse_other_owner(path: &Path) -> anyhow::Result<()> {
        let Ok(owner) = path.join("format").metadata().or_else(|_| path.metadata()).map(|it| it.uid()) else {
            return Ok(());
        };
        anyhow::ensure!(
            owner == rustix::process::geteuid().as_raw(),
            "the files in {} belong to the user with id {owner}, who could not read what this writes; run \
         it as that user, for example after `sudo -u '#{owner}'`",
            path.display()
        );
        Ok(())
    }
}
