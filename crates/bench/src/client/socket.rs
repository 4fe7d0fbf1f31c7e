//! A socket, with or without TLS. Either way one read is one system call.

use std::cell::RefCell;
use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, anyhow};
use rustls::ClientConnection;

use super::inbox::Inbox;
use crate::session::Session;

const BATCH_BYTES: usize = 256 << 10;

thread_local! {
    /// Left to itself, rustls reads 4 KiB at a time.
    static RECORDS: RefCell<Vec<u8>> = RefCell::new(vec![0; BATCH_BYTES]);
}

pub struct Socket {
    pub tcp: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

impl Socket {
    /// The socket blocks, for at most the run's stall timeout.
    pub fn connect(session: &Session) -> Result<Self> {
        let mut socket = session.connect()?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(session.stall_timeout))?;
        socket.set_write_timeout(Some(session.stall_timeout))?;
        let Some(config) = &session.tls else { return Ok(Self { tcp: socket, tls: None }) };
        let mut tls = ClientConnection::new(config.clone(), session.address.server_name()?)?;
        tls.set_buffer_limit(Some(BATCH_BYTES));
        while tls.is_handshaking() {
            let explain = |error: io::Error| match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidMessage(_)) => {
                    anyhow!("this port does not speak TLS: try {}://", session.address.protocol.schemes()[0])
                }
                _ => error.into(),
            };
            tls.complete_io(&mut socket)
                .map_err(explain)
                .with_context(|| format!("the TLS handshake with {} failed", session.address))?;
        }
        Ok(Self { tcp: socket, tls: Some(tls.into()) })
    }

    /// Returns the bytes that the socket gave, which are none at the end of the stream.
    pub fn read_into(&mut self, inbox: &mut Inbox) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return inbox.read_from(&self.tcp) };
        RECORDS.with_borrow_mut(|records| {
            let count = self.tcp.read(records)?;
            let mut rest = &records[..count];
            while !rest.is_empty() && tls.read_tls(&mut rest)? > 0 {
                tls.process_new_packets().map_err(io::Error::other)?;
                let mut reader = tls.reader();
                while let Ok(text @ [_, ..]) = reader.fill_buf() {
                    let length = text.len();
                    inbox.push(text);
                    reader.consume(length);
                }
            }
            Ok(count)
        })
    }

    /// With TLS, what this takes may wait for `flush`.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.tcp.write(bytes),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.tcp)?;
        }
        Ok(())
    }
}
