//! A client of the stream protocol that shares no code with the broker.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{Broker, TIMEOUT};

pub const STREAM_LISTENER: &str = "stream.listeners.tcp.1 = 127.0.0.1:0";
const OK: u16 = 1;

pub fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// An AMQP 1.0 message with one data section.
pub fn data_message(body: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0, 0x53, 0x75, 0xb0], &sized(body.as_ref())[..]].concat()
}

pub struct StreamClient {
    socket: BufReader<TcpStream>,
    /// The keys and fields of frames that came while it waited for another.
    set_aside: VecDeque<(u16, Vec<u8>)>,
    /// The properties in the response to `Open`.
    pub advertised: Vec<u8>,
}

impl Broker {
    pub fn stream_client(&self) -> StreamClient {
        StreamClient::log_in(self.address("streams"), "PLAIN", "\0guest\0guest", "/", 0).unwrap()
    }
}

impl StreamClient {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).and_then(|()| socket.set_nodelay(true)).unwrap();
        Self { socket: BufReader::new(socket), set_aside: VecDeque::new(), advertised: Vec::new() }
    }

    /// An error is a response code.
    pub fn log_in(
        address: SocketAddr,
        mechanism: &str,
        secret: &str,
        vhost: &str,
        heartbeat: u8,
    ) -> Result<Self, u16> {
        let mut client = Self::connect(address);
        client.call(0x11, &[&[0; 4]])?;
        client.call(0x12, &[])?;
        client.call(0x13, &[&string(mechanism), &sized(secret.as_bytes())])?;
        let tune = client.receive(0x14);
        client.send(0x14, &[&tune[..4], &[0, 0, 0, heartbeat]]);
        client.advertised = client.call(0x15, &[&string(vhost)])?;
        Ok(client)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes).unwrap();
    }

    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.get_mut().write_all(bytes)
    }

    pub fn send(&mut self, key: u16, fields: &[&[u8]]) {
        self.write(&sized(&[&key.to_be_bytes()[..], &[0, 1], &fields.concat()].concat()));
    }

    /// The fields of the next frame with this key.
    pub fn receive(&mut self, key: u16) -> Vec<u8> {
        loop {
            if let Some(index) = self.set_aside.iter().position(|(found, _)| *found == key) {
                return self.set_aside.remove(index).unwrap().1;
            }
            let mut head = [0; 8];
            self.socket.read_exact(&mut head).unwrap();
            let mut fields = vec![0; number(&head[..4]) as usize - 4];
            self.socket.read_exact(&mut fields).unwrap();
            self.set_aside.push_back((number(&head[4..6]) as u16, fields));
        }
    }

    /// All that comes until the broker closes the socket.
    pub fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.socket.read_to_end(&mut rest).unwrap();
        rest
    }

    /// What the response has after its code, or that code.
    pub fn call(&mut self, key: u16, fields: &[&[u8]]) -> Result<Vec<u8>, u16> {
        self.send(key, &[&[0, 0, 0, 9], &fields.concat()]);
        let response = self.receive(0x8000 | key);
        assert_eq!(number(&response[..4]), 9);
        match number(&response[4..6]) as u16 {
            OK => Ok(response[6..].to_vec()),
            code => Err(code),
        }
    }

    pub fn create(&mut self, stream: &str) -> Result<(), u16> {
        self.call(0x0d, &[&string(stream), &[0; 4]]).map(drop)
    }

    /// As publisher 1.
    pub fn declare_publisher(&mut self, reference: &str, stream: &str) {
        self.call(0x01, &[&[1], &string(reference), &string(stream)]).unwrap();
    }

    /// Sends one frame, with publishing ids that count up.
    pub fn send_messages(&mut self, first_id: u64, messages: &[Vec<u8>]) {
        let entry = |(id, message): (u64, &Vec<u8>)| [&id.to_be_bytes()[..], &sized(message)].concat();
        let entries: Vec<_> = (first_id..).zip(messages).map(entry).collect();
        self.send(0x02, &[&[1], &(messages.len() as u32).to_be_bytes(), &entries.concat()]);
    }

    /// The ids of the next confirms.
    pub fn confirms(&mut self, count: usize) -> Vec<u64> {
        let mut ids = Vec::new();
        while ids.len() < count {
            ids.extend(self.receive(0x03)[5..].chunks(8).map(number));
        }
        ids
    }

    pub fn publish(&mut self, first_id: u64, messages: &[Vec<u8>]) {
        self.send_messages(first_id, messages);
        assert_eq!(self.confirms(messages.len()), Vec::from_iter((first_id..).take(messages.len())));
    }

    /// As subscription 1, with one credit.
    pub fn subscribe(&mut self, stream: &str, offset: u64) {
        self.call(0x07, &[&[1], &string(stream), &[0, 4], &offset.to_be_bytes(), &[0, 1], &[0; 4]]).unwrap();
    }

    /// Reads whole chunks until it has so many messages, whose offsets must count up from `offset`.
    pub fn consume(&mut self, offset: u64, count: usize) -> Vec<Vec<u8>> {
        let mut messages = Vec::new();
        while messages.len() < count {
            let frame = self.receive(0x08);
            let (header, mut entries) = frame[1..].split_at(48);
            assert_eq!(number(&header[24..32]), offset + messages.len() as u64);
            assert_eq!(number(&header[32..36]), u64::from(crc32fast::hash(entries)));
            while let Some(length) = entries.split_off(..4) {
                messages.push(entries.split_off(..number(length) as usize).unwrap().to_vec());
            }
            self.send(0x09, &[&[1, 0, 1]]);
        }
        messages
    }

    /// A stored offset with `key` 0x0b, or a publisher's sequence with 0x05.
    pub fn query(&mut self, key: u16, reference: &str, stream: &str) -> Result<u64, u16> {
        self.call(key, &[&string(reference), &string(stream)]).map(|fields| number(&fields))
    }
}
