//! Both ends of one connection: it does what a network thread does, and decodes what the client gets.

use std::collections::VecDeque;

use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_amqp091::{Commands, Limits, Outbound, Splitter};
use leveret_engine::{Broker, ConnectionId, Output};

use crate::Received;

pub struct Socket {
    /// `None` once it is closed.
    pub id: Option<ConnectionId>,
    pub input: Vec<u8>,
    pub is_read: bool,
    pub inbox: VecDeque<Received>,
    splitter: Splitter,
    /// The commands that the broker has not taken yet, and the bytes that they point into.
    offered: (Commands, Vec<u8>),
    is_parked: bool,
    unread: VecDeque<Outbound>,
    closes: bool,
}

impl Socket {
    pub fn new(id: ConnectionId, limits: Limits) -> Self {
        Self {
            id: Some(id),
            input: Vec::new(),
            is_read: true,
            inbox: VecDeque::new(),
            splitter: Splitter::new(limits),
            offered: Default::default(),
            is_parked: false,
            unread: VecDeque::new(),
            closes: false,
        }
    }

    pub fn is_parked(&self) -> bool {
        self.is_parked
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread.iter().map(Outbound::len).sum()
    }

    /// Offers the client's commands. Returns whether there were any.
    pub fn offer(&mut self, broker: &mut Broker) -> bool {
        /// As much as one read of a real socket gives, and enough for any frame.
        const READ_BYTES: usize = 256 << 10;
        let Some(id) = self.id.filter(|_| !self.is_parked && !self.closes) else { return false };
        let (commands, bytes) = &mut self.offered;
        if commands.is_empty() {
            let used = self.splitter.split(&self.input[..self.input.len().min(READ_BYTES)], commands);
            if used == 0 {
                return false;
            }
            *bytes = self.input[..used].to_vec();
            self.input.drain(..used);
        }
        let handled = broker.handle(id, commands.iter(bytes));
        *commands = commands.split_off(handled);
        self.is_parked = !commands.is_empty();
        broker.hold_input(id, self.splitter.held_bytes() + commands.held_bytes());
        true
    }

    pub fn take(&mut self, output: Output) {
        match output {
            Output::Send(parcel) => self.unread.push_back(parcel),
            Output::Tuned { frame_max, .. } => self.splitter.limits.frame_max = frame_max,
            Output::Resume => self.is_parked = false,
            Output::Shed => self.is_read = true,
            Output::ClientCloses => {}
            Output::Close => self.closes = true,
        }
    }

    /// Lets the client read. Returns whether the broker was told anything.
    pub fn flush(&mut self, broker: &mut Broker) -> bool {
        let Some(id) = self.id.filter(|_| self.is_read) else { return false };
        let has_news = self.closes || !self.unread.is_empty();
        while let Some(parcel) = self.unread.pop_front() {
            let mut bytes = Vec::with_capacity(parcel.len());
            parcel.slices(0).for_each(|slice| bytes.extend_from_slice(&slice));
            self.decode(&bytes);
            broker.sent(id, parcel);
        }
        if self.closes {
            self.close(broker);
        }
        has_news
    }

    pub fn close(&mut self, broker: &mut Broker) {
        if let Some(id) = self.id.take() {
            broker.disconnect(id, None);
        }
    }

    fn decode(&mut self, mut bytes: &[u8]) {
        let frame_max = self.splitter.limits.frame_max;
        let next = |bytes: &mut &[u8], kind| {
            let frame = Frame::parse(bytes, u32::MAX).unwrap().expect("a parcel holds whole messages");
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
