//! The signals that the broker acts on, or survives.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;

/// RabbitMQ survives `SIGTSTP`, and scripts that rotate logs send the others.
const IGNORED: [i32; 3] = [libc::SIGTSTP, libc::SIGUSR1, libc::SIGUSR2];

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    quit: Signal,
}

impl Signals {
    /// Must be called within the Tokio runtime.
    pub fn listen() -> io::Result<Self> {
        // Tokio's handler stays when its stream is dropped.
        IGNORED.into_iter().try_for_each(|number| signal(SignalKind::from_raw(number)).map(drop))?;
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangup.recv().await.is_some() {
                info!("SIGHUP: reading any TLS certificates again; other settings change only at a start");
                leveret_node::reload_certificates();
            }
        });
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            quit: signal(SignalKind::quit())?,
        })
    }

    pub async fn stop_requested(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            _ = self.quit.recv() => {}
        }
    }
}
