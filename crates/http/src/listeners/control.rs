//! The socket in the data directory. Whoever can open it owns the broker, and needs no password.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use axum::Router;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::UnixListener;
use tracing::debug;

use super::{accept, answer};
use crate::Peer;

const NAME: &str = "control.sock";
const BACKLOG: i32 = 128;

pub(super) struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl ControlSocket {
    /// The caller has locked the directory, so a socket that is there was left by a crash.
    pub fn bind(data_dir: &Path) -> io::Result<Self> {
        let path = data_dir.join(NAME);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // An address holds about 100 bytes. A descriptor gives any directory a short name.
        let directory = File::open(data_dir)?;
        let short_path = || format!("/proc/self/fd/{}/{NAME}", directory.as_raw_fd());
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(&path).or_else(|_| SockAddr::unix(short_path()))?)?;
        // Nobody can connect before `listen`, so there is no moment in which a stranger could.
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        socket.listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        Ok(Self { listener: UnixListener::from_std(socket.into())?, inode: fs::metadata(&path)?.ino(), path })
    }

    pub async fn serve(self, router: Router) {
        loop {
            let (socket, _) = accept(|| self.listener.accept()).await;
            let router = router.clone();
            tokio::spawn(async move {
                if let Err(error) = answer(Box::new(socket), router, Peer::Owner).await {
                    debug!(%error, "control connection lost");
                }
            });
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        // A stopped broker has no lock, and the socket may be its successor's by now.
        if fs::metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            // If it stays, the next start removes it.
            drop(fs::remove_file(&self.path));
        }
    }
}
