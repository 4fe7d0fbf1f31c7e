//! How `check` and `backup` find the data directory: as `serve` does.

use std::path::PathBuf;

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
            None => {
                leveret_config::load(self.config.as_deref(), &|name| std::env::var(name).ok())?
                    .config
                    .data_dir
            }
        };
        anyhow::ensure!(
            !matches!(path.try_exists(), Ok(false)),
            "{} does not exist; name the broker's data directory with --data-dir",
            path.display()
        );
        Ok(path)
    }
}
