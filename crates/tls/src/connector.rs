//! Opens TLS sessions, with the files as they are at that moment.

use std::io;
use std::sync::Arc;

use leveret_config::{ClientTls, ServerName};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tracing::warn;

use crate::client::ClientFiles;
use crate::{FileError, TlsStream};

#[derive(Clone)]
pub struct Connector(Arc<Shared>);

struct Shared {
    options: ClientTls,
    /// Locked while the files are read.
    seen: Mutex<Result<ClientFiles, FileError>>,
    config: Mutex<Arc<ClientConfig>>,
}

impl Connector {
    /// Blocks while it reads the files, or the system's authorities.
    pub fn new(options: &ClientTls) -> Result<Self, FileError> {
        let files = ClientFiles::read(options)?;
        let config = Mutex::new(files.build(options)?);
        Ok(Self(Arc::new(Shared { options: options.clone(), seen: Mutex::new(Ok(files)), config })))
    }

    /// `host` is the name or the address that `stream` was opened to. The caller bounds the time.
    pub async fn connect<S>(&self, host: &str, stream: S) -> io::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let options = &self.0.options;
        let name = match &options.server_name {
            ServerName::Named(name) => name,
            ServerName::Host | ServerName::NotSent => host.trim_matches(['[', ']']),
        };
        let name = rustls::pki_types::ServerName::try_from(name.to_owned())
            .map_err(|_| io::Error::other(format!("{name:?} is no name that a certificate can have")))?;
        if options.authority_file.is_some() || options.certificate_file.is_some() {
            let shared = Arc::clone(&self.0);
            tokio::task::spawn_blocking(move || shared.reload()).await?;
        }
        let config = Arc::clone(&self.0.config.lock());
        TlsConnector::from(config).connect(name, stream).await
    }
}

impl Shared {
    fn reload(&self) {
        // A file on a network may hang, and should then hold up one thread only.
        let Some(mut seen) = self.seen.try_lock() else { return };
        let found = ClientFiles::read(&self.options);
        if found == *seen {
            return;
        }
        *seen = found.clone();
        match found.and_then(|files| files.build(&self.options)) {
            Ok(config) => *self.config.lock() = config,
            Err(error) => warn!(%error, "TLS certificates not reloaded; the earlier ones stay in use"),
        }
    }
}
