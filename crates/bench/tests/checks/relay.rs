//! A pretend broker that hands each publish straight to its one consumer, through a fault.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use leveret_amqp091::{Command, Commands, Limits, Method, Splitter, WriteMethod, frame, method};

const LIMITS: Limits = Limits { frame_max: 128 << 10, max_message_size: 16 << 20 };

/// Given the number of a publish, from one, with its properties and body, says how many copies to deliver.
pub type Fault = Box<dyn FnMut(u64, &[u8], &mut Vec<u8>) -> usize + Send>;

pub struct Relay {
    pub url: String,
    /// Declared, and not yet deleted.
    pub queues: usize,
    fault: Fault,
    consumer: Option<(TcpStream, Vec<u8>)>,
    delivered: u64,
}

/// Serves on loopback until the process ends.
pub fn start(fault: Fault) -> Arc<Mutex<Relay>> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("amqp://{}", listener.local_addr().unwrap());
    let relay = Arc::new(Mutex::new(Relay { url, queues: 0, fault, consumer: None, delivered: 0 }));
    let shared = Arc::clone(&relay);
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let relay = Arc::clone(&shared);
            thread::spawn(move || serve(socket, &relay));
        }
    });
    relay
}

fn serve(mut socket: TcpStream, relay: &Mutex<Relay>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.read_exact(&mut [0; 8])?;
    let (mut replies, mut deliveries, mut body) = (Vec::new(), Vec::new(), Vec::new());
    let (mut splitter, mut commands, mut buffer) =
        (Splitter::new(LIMITS), Commands::default(), vec![0; 512 << 10]);
    let (mut filled, mut published, mut confirming) = (0, 0, false);
    method::ConnectionStart::default().write(&mut replies, 0);
    loop {
        socket.write_all(&replies)?;
        replies.clear();
        match socket.read(&mut buffer[filled..])? {
            0 => return Ok(()),
            count => filled += count,
        }
        let (used, published_before) = (splitter.split(&buffer[..filled], &mut commands), published);
        let mut state = relay.lock().unwrap();
        for command in commands.iter(&buffer) {
            match command {
                Command::Fault { exception, .. } => panic!("the client sent a bad frame: {exception}"),
                Command::Method { channel, payload } => {
                    let request = Method::parse(payload).unwrap();
                    confirming |= matches!(request, Method::ConfirmSelect(_));
                    if let Some(reply) = state.answer(request, &socket) {
                        reply.write(&mut replies, channel);
                    }
                }
                Command::Publish { content, .. } => {
                    published += 1;
                    content.body.clone_into(&mut body);
                    state.relay(published, content.properties, &mut body, &mut deliveries);
                }
            }
        }
        // Under the lock, so that two producers' deliveries leave in the order of their tags.
        if let Some((consumer, _)) = &mut state.consumer {
            consumer.write_all(&deliveries)?;
        }
        drop(state);
        if confirming && published > published_before {
            method::BasicAck { delivery_tag: published, multiple: true }.write(&mut replies, 1);
        }
        deliveries.clear();
        buffer.copy_within(used..filled, 0);
        filled -= used;
    }
}

impl Relay {
    fn answer(&mut self, request: Method<'_>, socket: &TcpStream) -> Option<Method<'static>> {
        Some(match request {
            Method::ConnectionStartOk(_) => Method::ConnectionTune(Default::default()),
            Method::ConnectionOpen(_) => Method::ConnectionOpenOk(Default::default()),
            Method::ConnectionClose(_) => Method::ConnectionCloseOk(Default::default()),
            Method::ChannelOpen(_) => Method::ChannelOpenOk(Default::default()),
            Method::ChannelClose(_) => Method::ChannelCloseOk(Default::default()),
            Method::ConfirmSelect(_) => Method::ConfirmSelectOk(Default::default()),
            Method::BasicQos(_) => Method::BasicQosOk(Default::default()),
            Method::QueueDeclare(_) => {
                self.queues += 1;
                Method::QueueDeclareOk(Default::default())
            }
            Method::QueueDelete(_) => {
                self.queues = self.queues.saturating_sub(1);
                Method::QueueDeleteOk(Default::default())
            }
            Method::BasicConsume(consume) => {
                self.consumer = Some((socket.try_clone().unwrap(), consume.consumer_tag.to_vec()));
                self.delivered = 0;
                Method::BasicConsumeOk(Default::default())
            }
            _ => return None,
        })
    }

    fn relay(&mut self, number: u64, properties: &[u8], body: &mut Vec<u8>, out: &mut Vec<u8>) {
        let (_, consumer_tag) = self.consumer.as_ref().expect("a consumer comes first");
        for _ in 0..(self.fault)(number, properties, body) {
            self.delivered += 1;
            method::BasicDeliver { consumer_tag, delivery_tag: self.delivered, ..Default::default() }
                .write(out, 1);
            frame::write_content_header(out, 1, properties, body.len());
            frame::write_body(out, 1, body, LIMITS.frame_max);
        }
    }
}
