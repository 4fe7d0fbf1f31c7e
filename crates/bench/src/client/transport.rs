//! A socket with its buffers.

use std::io;
use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags};

use super::inbox::Inbox;
use super::socket::Socket;
use crate::session::Session;

pub struct Transport {
    pub(super) inbox: Inbox,
    /// Frames for the next `flush`.
    pub out: Vec<u8>,
    socket: Socket,
    written: usize,
}

impl Transport {
    pub(super) fn connect(session: &Session) -> Result<Self> {
        Ok(Self { inbox: Inbox::new(), out: Vec::new(), socket: Socket::connect(session)?, written: 0 })
    }

    /// Reads once. Says whether anything came.
    pub fn fill(&mut self) -> Result<bool> {
        match self.socket.read_into(&mut self.inbox) {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(_) => Ok(true),
            Err(error) if passing(&error) => Ok(false),
            Err(error) => Err(error).context("the connection to the broker broke"),
        }
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> Result<()> {
        match self.write_all() {
            Err(error) if passing(&error) => Ok(()),
            written => written.context("the connection to the broker broke"),
        }
    }

    fn write_all(&mut self) -> io::Result<()> {
        while self.written < self.out.len() {
            self.written += self.socket.write(&self.out[self.written..])?;
        }
        self.socket.flush()?;
        self.out.clear();
        self.written = 0;
        Ok(())
    }

    pub fn start_blocking(&self) -> io::Result<()> {
        self.socket.tcp.set_nonblocking(false)
    }

    pub fn stop_blocking(&self) -> io::Result<()> {
        self.socket.tcp.set_nonblocking(true)
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(
            &self.socket.tcp,
            if self.out.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT },
        )
    }

    pub fn end_output(&self) {
        // It can fail only if the broker has ended the connection already.
        let _ = self.socket.tcp.shutdown(Shutdown::Write);
    }

    /// Ends with a reset. That avoids TIME_WAIT, where thousands of connections would use up the machine's ports.
    pub fn reset(self) {
        // It can fail only if the broker has reset the connection first, which does as well.
        let _ = rustix::net::sockopt::set_socket_linger(&self.socket.tcp, Some(Duration::ZERO));
    }
}

impl AsRawFd for Transport {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.tcp.as_raw_fd()
    }
}

fn passing(error: &io::Error) -> bool {
    matches!(error.kind(), WouldBlock | TimedOut | Interrupted)
}
