//! The connections of the MQTT devices. They break at any moment, and what is on its way is then lost.

use std::net::Ipv4Addr;

use fastrand::Rng;
use leveret_engine::Engine;
use leveret_model::{ConnectionId, Output};
use leveret_mqtt::{Connection, Settings};
use leveret_testkit::ProtocolSocket;

use crate::mqtt::{DEVICES, Device, Devices};

struct Link {
    socket: ProtocolSocket<Connection>,
    has_connack: bool,
}

#[derive(Default)]
pub struct DeviceConnections {
    links: [Option<Link>; DEVICES],
    /// Their devices have given them up, and the broker does not know that.
    half_open: Vec<ProtocolSocket<Connection>>,
}

impl DeviceConnections {
    fn open(engine: &mut Engine, device: &Device) -> Link {
        let settings = Settings { max_session_expiry_interval_seconds: u32::MAX, ..Settings::default() };
        let protocol = Connection::new(settings.into(), false);
        let mut socket = ProtocolSocket::connect(engine, (Ipv4Addr::LOCALHOST, 50_000).into(), protocol);
        socket.input = device.connect();
        Link { socket, has_connack: false }
    }

    pub fn connect_all(&mut self, engine: &mut Engine, devices: &Devices) {
        self.links = devices.0.each_ref().map(|device| Some(Self::open(engine, device)));
    }

    pub fn act(&mut self, engine: &mut Engine, devices: &mut Devices, random: &mut Rng) {
        let (index, are_subscribed) = (random.usize(..DEVICES), devices.0.iter().all(|it| it.is_subscribed));
        let link = self.links[index].get_or_insert_with(|| Self::open(engine, &devices.0[index]));
        match random.u8(..40) {
            0 => link.socket.close(engine),
            1 => self.half_open.extend(self.links[index].take().map(|link| link.socket)),
            2..14 if link.has_connack && are_subscribed => {
                link.socket.input.extend(devices.0[index].publish(random))
            }
            _ => {}
        }
    }

    fn sockets(&mut self) -> impl Iterator<Item = &mut ProtocolSocket<Connection>> {
        self.links.iter_mut().flatten().map(|link| &mut link.socket).chain(&mut self.half_open)
    }

    pub fn submit(&mut self, engine: &mut Engine) {
        self.sockets().for_each(|socket| socket.submit(engine));
    }

    /// Gives the output back if it is another client's.
    pub fn take(&mut self, id: ConnectionId, output: Output) -> Option<Output> {
        let Some(socket) = self.sockets().find(|socket| socket.id == Some(id)) else { return Some(output) };
        socket.take(output);
        None
    }

    /// A device is not always quick to read. Returns whether anything has been on its way.
    pub fn listen(&mut self, engine: &mut Engine, devices: &mut Devices, random: &mut Rng) -> bool {
        let mut has_news = false;
        self.sockets().for_each(|socket| has_news |= socket.flush(engine));
        self.half_open.retain(|socket| socket.id.is_some());
        for (slot, device) in self.links.iter_mut().zip(&mut devices.0) {
            slot.take_if(|link| link.socket.id.is_none());
            let Some(Link { socket, has_connack }) = slot else { continue };
            has_news |= !socket.output.is_empty();
            while let [first_byte, length, ..] = socket.output[..]
                && random.u8(..8) > 0
            {
                let packet: Vec<u8> = socket.output.drain(..2 + usize::from(length)).collect();
                socket.input.extend(device.hear(first_byte, &packet[2..]));
                *has_connack = true;
            }
        }
        has_news
    }
}
