//! Publishes in batches. Each stream's publisher has the stream's index as its id. A message's publishing id is its
//! number plus one, like a delivery tag.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::frames::{Key, write_frame};
use super::{Connection, StreamEvent};
use crate::checker::Confirmations;
use crate::client::Transport;
use crate::message::{Envelope, Messages, STAMP_SIZE, Stamp};
use crate::plan::Plan;
use crate::protocols::Publisher;
use crate::protocols::amqp10::data_section_prefix;
use crate::session::Session;

/// The default of RabbitMQ's Java stream client, and of Stream PerfTest.
const MESSAGES_PER_FRAME: usize = 100;
/// A publish frame's size, key, version, publisher and count.
const PUBLISH_FRAME_OVERHEAD: usize = 13;

/// The size of an entry, and the start of its data section.
pub fn envelope(body_size: usize) -> Envelope {
    let prefix = data_section_prefix(body_size);
    Envelope::new([&((prefix.len() + body_size) as u32).to_be_bytes(), &prefix[..]].concat())
}

pub struct StreamPublisher {
    connection: Connection,
    producer: u32,
}

impl StreamPublisher {
    pub fn connect(session: &Session, plan: &Plan, producer: u32) -> Result<Self> {
        let mut connection = Connection::open(session)?;
        for stream in 0..plan.queues {
            connection.declare_publisher(stream as u8, &session.queue(stream))?;
        }
        Ok(Self { connection, producer })
    }
}

impl Publisher for StreamPublisher {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn write(&mut self, messages: &Messages, numbers: Range<u64>) -> Result<u64> {
        let (producer, frame_max) = (self.producer, self.connection.decoder.frame_max);
        let room = (frame_max as usize).saturating_sub(PUBLISH_FRAME_OVERHEAD);
        let per_frame = MESSAGES_PER_FRAME.min(room / messages.wire_bytes());
        ensure!(per_frame > 0, "--size does not fit the broker's frames of {frame_max} bytes");
        let streams = messages.routes.cycle.len();
        for first in numbers.clone().take(streams) {
            let stream = messages.routes.index(Stamp { producer, number: first });
            let entry_prefix = messages.envelope(stream);
            for start in (first..numbers.end).step_by(streams * per_frame) {
                let batch = (start..numbers.end).step_by(streams).take(per_frame);
                write_frame(&mut self.connection.transport.out, Key::Publish as u16, |out| {
                    out.write(stream as u8);
                    out.write(batch.clone().count() as u32);
                    for stamp in batch.map(|number| Stamp { producer, number }) {
                        out.write(stamp.number + 1);
                        out.bytes(entry_prefix);
                        out.bytes(&stamp.encode());
                        out.bytes(&messages.bodies.noise(stamp)[STAMP_SIZE..]);
                    }
                });
            }
        }
        Ok(numbers.end)
    }

    fn read(&mut self, confirmations: &mut Confirmations<'_>) -> Result<()> {
        while let Some(event) = self.connection.next_event()? {
            let StreamEvent::Confirms(ids) = event else { return Err(event.unexpected()) };
            ids.iter().try_for_each(|&id| confirmations.confirm(u64::from_be_bytes(id).wrapping_sub(1)))?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}
