//! The network between simulated nodes. Its connections behave as TCP's do: bytes can be late, held up in one
//! direction or cut off by a reset, and never overtake each other. A flipped bit is the one fault beyond that.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use leveret_replication::{OnAccept, PeerSocket, Task, Transport};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

/// A frame's checksum does not cover its length, which only TLS protects.
const LENGTH_BYTES: usize = 8;

pub const MAX_NODES: usize = 5;
const CONNECT_STEP: Duration = Duration::from_millis(4);

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    written: Vec<u8>,
    /// Each with the time at which it arrives. An empty one is the end of the stream.
    in_flight: VecDeque<(u64, Vec<u8>)>,
    arrived: VecDeque<u8>,
    is_closed: bool,
    has_sent_end: bool,
    has_ended: bool,
    reader: Option<Waker>,
}

struct Socket {
    incoming: Arc<Mutex<Pipe>>,
    outgoing: Arc<Mutex<Pipe>>,
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut pipe = self.incoming.lock();
        if pipe.arrived.is_empty() && !pipe.has_ended {
            pipe.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let count = buffer.remaining().min(pipe.arrived.as_slices().0.len());
        buffer.put_slice(&pipe.arrived.as_slices().0[..count]);
        pipe.arrived.drain(..count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.incoming.lock().has_ended {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        self.outgoing.lock().written.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outgoing.lock().is_closed = true;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.outgoing.lock().is_closed = true;
    }
}

impl Pipe {
    fn end(&mut self) {
        (self.has_ended, self.in_flight) = (true, VecDeque::new());
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

#[derive(Default)]
pub struct Wires {
    /// By sender and receiver: how many faults block that way.
    pub blocks: [[u8; MAX_NODES]; MAX_NODES],
    /// The most by which what each node sends is late.
    pub delay_ms: [u64; MAX_NODES],
    listeners: [Option<mpsc::UnboundedSender<Socket>>; MAX_NODES],
    pipes: Vec<(usize, usize, Arc<Mutex<Pipe>>)>,
    /// The nodes whose next bytes get a flipped bit.
    flipping: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Network(pub Arc<Mutex<Wires>>);

impl Wires {
    /// Moves what has been written on its way, and delivers what is due.
    pub fn advance(&mut self, now_ms: u64, random: &mut Rng) {
        self.pipes.retain(|&(from, to, ref shared)| {
            let pipe = &mut *shared.lock();
            if !pipe.written.is_empty() {
                let mut bytes = std::mem::take(&mut pipe.written);
                if let Some(at) =
                    self.flipping.iter().position(|&node| node == from).filter(|_| bytes.len() > LENGTH_BYTES)
                {
                    self.flipping.swap_remove(at);
                    let index = random.usize(LENGTH_BYTES..bytes.len());
                    bytes[index] ^= 1 << random.u8(..8);
                }
                pipe.in_flight.push_back((now_ms + random.u64(..=self.delay_ms[from]), bytes));
            }
            if pipe.is_closed && !std::mem::replace(&mut pipe.has_sent_end, true) {
                pipe.in_flight.push_back((now_ms, Vec::new()));
            }
            while let Some((_, bytes)) =
                pipe.in_flight.pop_front_if(|(at, _)| *at <= now_ms && self.blocks[from][to] == 0)
            {
                pipe.has_ended |= bytes.is_empty();
                pipe.arrived.extend(bytes);
                pipe.reader.take().into_iter().for_each(Waker::wake);
            }
            !pipe.has_ended
        });
    }

    /// Resets some of the node's connections, and loses what is on its way over them.
    pub fn reset(&mut self, node: usize, random: &mut Rng) {
        let own = self.pipes.iter().filter(|(from, to, _)| node == *from || node == *to);
        own.filter(|_| random.bool()).for_each(|(.., pipe)| pipe.lock().end());
    }

    /// What the node has sent and nobody has got is lost with its power.
    pub fn lose_sent(&mut self, node: usize) {
        for (.., pipe) in self.pipes.iter().filter(|(from, ..)| *from == node) {
            let pipe = &mut *pipe.lock();
            (pipe.written, pipe.in_flight, pipe.has_sent_end) = Default::default();
        }
    }

    pub fn flip_bit_from(&mut self, node: usize) {
        self.flipping.push(node);
    }

    /// `None` while no answer comes.
    fn dial(&mut self, from: usize, to: usize) -> Option<io::Result<PeerSocket>> {
        if self.blocks[from][to] + self.blocks[to][from] > 0 {
            return None;
        }
        let (there, back) = (Arc::<Mutex<Pipe>>::default(), Arc::<Mutex<Pipe>>::default());
        let far = Socket { incoming: Arc::clone(&there), outgoing: Arc::clone(&back) };
        if self.listeners[to].as_ref().is_none_or(|listener| listener.send(far).is_err()) {
            return Some(Err(ErrorKind::ConnectionRefused.into()));
        }
        self.pipes.extend([(from, to, Arc::clone(&there)), (to, from, Arc::clone(&back))]);
        Some(Ok(Box::new(Socket { incoming: back, outgoing: there })))
    }
}

/// One node's way onto the network. A node's address is its index.
pub struct Port(pub Network, pub usize);

impl Transport for Port {
    fn connect<'a>(&'a self, address: &'a str, time_limit: Duration) -> Task<'a, io::Result<PeerSocket>> {
        Box::pin(async move {
            let deadline = Instant::now() + time_limit;
            while Instant::now() < deadline {
                sleep(CONNECT_STEP).await;
                if let Some(dialled) = self.0.0.lock().dial(self.1, address.parse().unwrap()) {
                    return dialled;
                }
            }
            Err(ErrorKind::TimedOut.into())
        })
    }

    fn listen(&self, on_accept: OnAccept) -> Task<'_, io::Error> {
        let (listener, mut arrivals) = mpsc::unbounded_channel();
        self.0.0.lock().listeners[self.1] = Some(listener);
        Box::pin(async move {
            while let Some(socket) = arrivals.recv().await {
                on_accept(Box::new(socket));
            }
            ErrorKind::AddrInUse.into()
        })
    }
}
