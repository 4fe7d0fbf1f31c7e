//! Both ends of one connection: it does what a network thread does, and decodes what the client gets.

use std::collections::VecDeque;
use std::net::SocketAddr;

use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_amqp091::{Commands, Connection, Settings, Splitter};
use leveret_engine::Engine;
use leveret_model::{ConnectionId, Flow, Outbound, Output};

use crate::Received;

pub struct Socket {
    /// `None` once it is closed.
    pub id: Option<ConnectionId>,
    pub input: Vec<u8>,
    pub is_read: bool,
    pub inbox: VecDeque<Received>,
    splitter: Splitter,
    protocol: Connection,
    flow: Flow,
    /// Frames, each with what its events count for.
    unread: VecDeque<(Outbound, usize)>,
    closes: bool,
}

impl Socket {
    /// A client connects, and sends the protocol header.
    pub fn connect(engine: &mut Engine, peer: SocketAddr, settings: Settings) -> Self {
        let id = engine.accept(peer, ([127, 0, 0, 1], 5672).into(), None);
        let (splitter, mut protocol) = (Splitter::new(settings.limits()), Connection::new(settings.into()));
        let flow = engine.submit(id, &mut [protocol.greet(None).into()], 0);
        let (input, inbox, unread) = Default::default();
        Self { id: Some(id), input, is_read: true, inbox, splitter, protocol, flow, unread, closes: false }
    }

    /// Whether the broker has stopped reading it.
    pub fn is_paused(&self) -> bool {
        self.flow != Flow::Open
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread.iter().map(|(frames, _)| frames.len()).sum()
    }

    /// Gives the engine the requests of one read. Returns whether anything was read.
    pub fn submit(&mut self, engine: &mut Engine) -> bool {
        /// As much as one read of a real socket gives, and enough for any frame.
        const READ_BYTES: usize = 256 << 10;
        let Some(id) = self.id.filter(|_| !self.is_paused() && !self.closes) else { return false };
        let mut commands = Commands::default();
        let used = self.splitter.split(&self.input[..self.input.len().min(READ_BYTES)], &mut commands);
        if used == 0 {
            return false;
        }
        let mut inputs = self.protocol.inputs(&commands, &self.input, engine.now());
        self.splitter.limits.frame_max = self.protocol.negotiated().frame_max;
        self.flow = engine.submit(id, &mut inputs, used);
        self.input.drain(..used);
        engine.hold_input(id, self.splitter.held_bytes());
        true
    }

    pub fn take(&mut self, output: Output) {
        match output {
            Output::Events(group) => {
                let mut frames = Outbound::default();
                self.protocol.encode(&group.events, &mut frames);
                self.unread.push_back((frames, group.bytes));
            }
            Output::Flow(flow) => self.flow = flow,
            Output::Shed => self.is_read = true,
            Output::Close => self.closes = true,
        }
    }

    /// Lets the client read. Returns whether the broker was told anything.
    pub fn flush(&mut self, engine: &mut Engine) -> bool {
        let Some(id) = self.id.filter(|_| self.is_read) else { return false };
        let has_news = self.closes || !self.unread.is_empty();
        while let Some((frames, event_bytes)) = self.unread.pop_front() {
            let mut bytes = Vec::with_capacity(frames.len());
            frames.slices(0).for_each(|slice| bytes.extend_from_slice(&slice));
            self.decode(&bytes);
            engine.sent(id, event_bytes, frames.len());
        }
        if self.closes {
            self.close(engine);
        }
        has_news
    }

    pub fn close(&mut self, engine: &mut Engine) {
        if let Some(id) = self.id.take() {
            engine.disconnect(id, None);
        }
    }

    fn decode(&mut self, mut bytes: &[u8]) {
        let frame_max = self.splitter.limits.frame_max;
        let next = |bytes: &mut &[u8], kind| {
            let frame = Frame::parse(bytes, u32::MAX).unwrap().expect("a buffer holds whole messages");
            assert!(frame.wire_size() <= frame_max as usize, "a frame exceeds the client's frame_max");
            assert_eq!(frame.kind, kind);
            let found = (frame.channel, frame.payload.to_vec());
            *bytes = &bytes[frame.wire_size()..];
            found
        };
        while !bytes.is_empty() {
            let (channel, payload) = next(&mut bytes, frame::TYPE_METHOD);
            let mut received = Received { channel, payload, ..Received::default() };
            if received.has_content() {
                let (_, header) = next(&mut bytes, frame::TYPE_HEADER);
                let header = ContentHeader::parse(&header).unwrap();
                received.properties = header.properties.to_vec();
                while (received.body.len() as u64) < header.body_size {
                    received.body.append(&mut next(&mut bytes, frame::TYPE_BODY).1);
                }
            }
            self.inbox.push_back(received);
        }
    }
}
