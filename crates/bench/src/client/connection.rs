//! A transport with the decoder of its protocol. Each protocol adds its requests in an `impl` of its own.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Transport, Unread};
use crate::session::Session;

/// Turns the bytes from a broker into events, and keeps what the broker has said about the connection.
pub trait Decoder: Default + 'static {
    type Event<'a>;

    /// The next whole event among the bytes already read.
    fn next_event<'a>(&'a mut self, unread: Unread<'a>) -> Result<Option<Self::Event<'a>>>;

    /// Why the broker has stopped reading from this connection, if it has said so.
    fn blocked(&self) -> Option<&str> {
        None
    }
}

pub struct Connection<D> {
    pub transport: Transport,
    pub decoder: D,
    stall_timeout: Duration,
}

impl<D: Decoder> Connection<D> {
    /// The socket blocks, for at most the run's stall timeout.
    pub fn connect(session: &Session) -> Result<Self> {
        let transport = Transport::connect(session)?;
        Ok(Self { transport, decoder: D::default(), stall_timeout: session.stall_timeout })
    }

    /// Runs the first exchange with the broker, and explains its failure.
    pub fn log_in<T>(&mut self, session: &Session, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let [_, tls_scheme] = session.address.protocol.schemes();
        steps(self)
            .map_err(|error| match self.transport.inbox.has_tls_alert() {
                true => anyhow!("this port speaks TLS: use {tls_scheme}:// in the URL"),
                false => error,
            })
            .with_context(|| format!("cannot log in to {}", session.address))
    }

    #[inline(always)]
    pub fn next_event(&mut self) -> Result<Option<D::Event<'_>>> {
        self.decoder.next_event(self.transport.inbox.unread())
    }

    /// Flushes, blocks until the next event, and hands it to `handle`.
    pub fn wait<T>(&mut self, handle: impl FnOnce(D::Event<'_>) -> Result<T>) -> Result<T> {
        let mut last_progress = Instant::now();
        loop {
            self.transport.flush()?;
            if let Some(event) = self.next_event()? {
                return handle(event);
            }
            self.await_input(&mut last_progress)?;
        }
    }

    /// As `wait`, until `handle` has a result.
    pub fn wait_until<T>(&mut self, mut handle: impl FnMut(D::Event<'_>) -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(result) = self.wait(&mut handle)? {
                return Ok(result);
            }
        }
    }

    fn await_input(&mut self, last_progress: &mut Instant) -> Result<()> {
        if self.transport.fill()? {
            *last_progress = Instant::now();
        } else if let Some(reason) = self.decoder.blocked() {
            bail!("the broker blocks publishers: {reason}");
        }
        // A timed read may end a clock tick early.
        ensure!(
            last_progress.elapsed() < self.stall_timeout * 9 / 10,
            "no answer in {:?}",
            self.stall_timeout
        );
        Ok(())
    }
}
