//! A socket with its buffers, from login to close.

use std::io;
use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use leveret_amqp091::method::{
    ChannelClose, ChannelOpen, ConnectionClose, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk,
};
use leveret_amqp091::{LongString, Method, MethodId, WriteMethod, frame};
use leveret_model::{TableBuf, Value};
use rustix::event::{PollFd, PollFlags};

use super::inbox::{Event, Inbox};
use super::socket::Socket;
use super::stream_frames::StreamEvent;
use super::{CHANNEL, FRAME_MAX};
use crate::address::Protocol;
use crate::session::Session;

const REPLY_SUCCESS: u16 = 200;

pub struct Connection {
    pub inbox: Inbox,
    /// Frames for the next `flush`.
    pub out: Vec<u8>,
    pub frame_max: u32,
    pub protocol: Protocol,
    socket: Socket,
    written: usize,
    stall_timeout: Duration,
}

impl Connection {
    /// Logs in and opens the channel. The socket blocks, for at most the run's stall timeout.
    pub fn open(session: &Session) -> Result<Self> {
        let socket = Socket::connect(session)?;
        let mut connection = Self {
            inbox: Inbox::new(),
            out: Vec::new(),
            frame_max: FRAME_MAX,
            protocol: session.address.protocol,
            socket,
            written: 0,
            stall_timeout: session.stall_timeout,
        };
        let login = match connection.protocol {
            Protocol::Amqp091 => connection.log_in(session),
            Protocol::Stream => connection.log_in_to_streams(&session.address),
        };
        login.with_context(|| format!("cannot log in to {}", session.address))?;
        Ok(connection)
    }

    fn log_in(&mut self, Session { address, .. }: &Session) -> Result<()> {
        self.out.extend_from_slice(frame::PROTOCOL_HEADER);
        let started = self.expect(|method| matches!(method, Method::ConnectionStart(_)).then_some(()));
        ensure!(!self.inbox.has_tls_alert(), "this port speaks TLS: use an amqps:// URL");
        started?;
        let capabilities = ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"]
            .into_iter()
            .fold(TableBuf::default(), |table, name| table.with(name, Value::Bool(true)));
        let properties = TableBuf::default()
            .with("product", Value::text("leveret bench"))
            .with("capabilities", Value::Table(capabilities.as_table()));
        self.send(&ConnectionStartOk {
            client_properties: properties.as_table(),
            mechanism: b"PLAIN",
            response: LongString(&[&[][..], &address.user, &address.password].join(&0)),
            locale: b"en_US",
        });
        let tune =
            self.expect(|method| if let Method::ConnectionTune(tune) = method { Some(tune) } else { None })?;
        if tune.frame_max != 0 {
            self.frame_max = tune.frame_max.clamp(frame::MIN_FRAME_MAX, FRAME_MAX);
        }
        // Heartbeats are off: idle and stuck connections must stay silent, and the stall timeout finds a dead peer.
        self.send(&ConnectionTuneOk { channel_max: CHANNEL, frame_max: self.frame_max, heartbeat: 0 });
        self.call(&ConnectionOpen { virtual_host: &address.virtual_host, ..Default::default() })?;
        self.call(&ChannelOpen::default())
    }

    /// Fails if anything more arrives first, such as a duplicate of the last message.
    pub fn close(mut self) -> Result<()> {
        self.socket.tcp.set_nonblocking(false)?;
        if self.protocol == Protocol::Stream {
            self.close_streams()?;
        } else {
            self.call(&ChannelClose { reply_code: REPLY_SUCCESS, ..Default::default() })?;
            self.call(&ConnectionClose { reply_code: REPLY_SUCCESS, ..Default::default() })?;
        }
        // A reset avoids TIME_WAIT, where thousands of connections would use up the machine's ports.
        // It can fail only if the broker has reset the connection first, which does as well.
        let _ = rustix::net::sockopt::set_socket_linger(&self.socket.tcp, Some(Duration::ZERO));
        Ok(())
    }

    #[inline]
    pub fn send<M: WriteMethod>(&mut self, method: &M) {
        method.write(&mut self.out, if M::ID.class == MethodId::CONNECTION_CLASS { 0 } else { CHANNEL });
    }

    /// Sends a method, and waits for its `-ok`.
    pub fn call<M: WriteMethod>(&mut self, request: &M) -> Result<()> {
        self.send(request);
        let reply = MethodId { method: M::ID.method + 1, ..M::ID };
        self.expect(|method| (method.id() == reply).then_some(()))
    }

    /// Waits for the next event, which must be a method that `accept` takes.
    pub fn expect<T>(&mut self, accept: impl FnOnce(Method<'_>) -> Option<T>) -> Result<T> {
        self.wait(|event| {
            let accepted = if let Event::Method(method) = event { accept(method) } else { None };
            accepted.ok_or_else(|| event.unexpected())
        })
    }

    /// Flushes, blocks until the next event, and hands it to `handle`.
    pub fn wait<T>(&mut self, handle: impl FnOnce(Event<'_>) -> Result<T>) -> Result<T> {
        let mut last_progress = Instant::now();
        loop {
            self.flush()?;
            if let Some(event) = self.inbox.next_event()? {
                return handle(event);
            }
            self.await_input(&mut last_progress)?;
        }
    }

    /// As `wait`, for the stream protocol.
    pub fn wait_on_stream<T>(&mut self, handle: impl FnOnce(StreamEvent<'_>) -> Result<T>) -> Result<T> {
        let mut last_progress = Instant::now();
        loop {
            self.flush()?;
            if let Some(event) = self.inbox.next_stream_event()? {
                return handle(event);
            }
            self.await_input(&mut last_progress)?;
        }
    }

    fn await_input(&mut self, last_progress: &mut Instant) -> Result<()> {
        if self.fill()? {
            *last_progress = Instant::now();
        } else if let Some(reason) = &self.inbox.blocked {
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

    pub fn stop_blocking(&self) -> io::Result<()> {
        self.socket.tcp.set_nonblocking(true)
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(
            &self.socket.tcp,
            if self.out.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT },
        )
    }
}

fn passing(error: &io::Error) -> bool {
    matches!(error.kind(), WouldBlock | TimedOut | Interrupted)
}
