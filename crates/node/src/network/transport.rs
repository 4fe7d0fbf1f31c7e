//! A client's socket, with or without TLS. Either way one read is one system call.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use leveret_model::TlsDetails;
use mio::net::TcpStream;
use rustls::ServerConnection;

use crate::tls::{self, Certificates, Naming, explain_tls_failure};

/// The most that TLS allows in one record, with its header.
const MAX_RECORD_BYTES: usize = (16 << 10) + 2048 + 5;

/// What a TLS listener gives to each of its connections.
#[derive(Clone, Debug)]
pub(crate) struct Security {
    pub certificates: Arc<Certificates>,
    pub naming: Naming,
    pub handshake_timeout_ms: u64,
}

#[derive(Debug)]
pub(crate) struct Transport {
    pub socket: TcpStream,
    tls: Option<Box<Session>>,
}

/// rustls holds at most 64 KiB of records to send, and one record or handshake message received.
#[derive(Debug)]
struct Session {
    connection: ServerConnection,
    naming: Naming,
    handshake_timeout_ms: u64,
    /// Another read would have news, though the socket will not say so.
    has_more: bool,
    received_bytes: usize,
}

impl Transport {
    pub fn new(socket: TcpStream, security: Option<&Security>) -> io::Result<Self> {
        let session = |security: &Security| {
            let connection =
                ServerConnection::new(security.certificates.current()).map_err(io::Error::other)?;
            io::Result::Ok(Session::new(connection, security))
        };
        Ok(Self { socket, tls: security.map(session).transpose()? })
    }

    /// The time allowed for the TLS handshake, until that is over.
    pub fn handshake_timeout_ms(&self) -> Option<u64> {
        self.tls.as_ref().filter(|tls| tls.connection.is_handshaking()).map(|tls| tls.handshake_timeout_ms)
    }

    pub fn tls_details(&self) -> Option<TlsDetails> {
        self.tls.as_ref().map(|tls| tls::details(&tls.connection, tls.naming))
    }

    /// The host that a TLS client says it has dialled.
    pub fn server_name(&self) -> Option<&str> {
        self.tls.as_ref()?.connection.server_name()
    }

    /// The most that an unfinished TLS handshake holds of the client's input.
    pub fn held_bytes(&self) -> usize {
        self.tls.as_ref().filter(|tls| tls.connection.is_handshaking()).map_or(0, |tls| tls.received_bytes)
    }

    /// How much of a read's buffer is not filled from the socket.
    pub fn gap_bytes(&self) -> usize {
        if self.tls.is_some() { MAX_RECORD_BYTES } else { 0 }
    }

    pub fn has_more(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.has_more)
    }

    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.connection.wants_write())
    }

    /// Ends the writing half. After `WouldBlock` it is to be called again.
    pub fn finish(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.connection.send_close_notify();
            tls.send(&mut self.socket)?;
        }
        self.socket.shutdown(Shutdown::Write)
    }
}

impl Session {
    fn new(connection: ServerConnection, security: &Security) -> Box<Self> {
        let &Security { naming, handshake_timeout_ms, .. } = security;
        Box::new(Self { connection, naming, handshake_timeout_ms, has_more: false, received_bytes: 0 })
    }

    /// Left to itself rustls reads 4 KiB at a time. So the records are read into `buffer`, behind a gap
    /// for the one that rustls may have begun, and their text, which is shorter, follows them from the front.
    fn read(&mut self, socket: &mut TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
        if matches!(self.connection.reader().into_first_chunk(), Ok([])) {
            return Ok(0);
        }
        let end = MAX_RECORD_BYTES + socket.read(&mut buffer[MAX_RECORD_BYTES..])?;
        if end == MAX_RECORD_BYTES {
            return Ok(0);
        }
        self.has_more = end == buffer.len();
        self.received_bytes = self.received_bytes.saturating_add(end - MAX_RECORD_BYTES);
        let (mut text_end, mut next) = (0, MAX_RECORD_BYTES);
        while next < end {
            next += self.connection.read_tls(&mut &buffer[next..end])?;
            let state = self.connection.process_new_packets().map_err(|error| {
                // The alert tells the client why. If it cannot be sent, the cause is still this one.
                drop(self.send(socket));
                io::Error::other(explain_tls_failure(&error))
            })?;
            if state.plaintext_bytes_to_read() > 0 {
                text_end += self.connection.reader().read(&mut buffer[text_end..next])?;
            }
            if state.peer_has_closed() {
                self.has_more = true;
                break;
            }
        }
        // Records without text are not the end of the stream: read again.
        if text_end == 0 { Err(ErrorKind::Interrupted.into()) } else { Ok(text_end) }
    }

    fn send(&mut self, socket: &mut TcpStream) -> io::Result<()> {
        while self.connection.wants_write() {
            match self.connection.write_tls(socket) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            None => self.socket.read(buffer),
            Some(tls) => tls.read(&mut self.socket, buffer),
        }
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            // `send` goes straight to the socket, while `writev` passes the checks for files.
            return if let [slice] = slices {
                self.socket.write(slice)
            } else {
                self.socket.write_vectored(slices)
            };
        };
        tls.send(&mut self.socket)?;
        tls.connection.writer().write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.tls.as_mut().map_or(Ok(()), |tls| tls.send(&mut self.socket))
    }
}
