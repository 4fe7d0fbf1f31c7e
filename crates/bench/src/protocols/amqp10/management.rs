//! Declares and deletes queues through the link pair to `/management`.

use anyhow::{Context, Result, ensure};
use leveret_convert::amqp10::{Section, Value, Writer};

use super::connection::{Attach, Credit, Role};
use super::frames::{FOREIGN, Frame, TransferHead, room};
use super::{Connection, address};
use crate::plan::Plan;
use crate::protocols::Admin;
use crate::queue_arguments::{QueueArguments, typed};
use crate::session::Session;

const REQUESTS: u32 = 0;
const REPLIES: u32 = 1;

pub struct Management {
    connection: Connection,
    /// Each is one frame.
    requests: u32,
    /// How many requests the broker has given credit for.
    request_limit: u32,
    first_reply_count: u32,
}

impl Management {
    pub fn connect(session: &Session) -> Result<Self> {
        let mut connection = Connection::open(session)?;
        let mut attach = |handle, role| {
            let (name, address) = ("management", "/management");
            connection.attach(Attach { name, handle, role, address, is_settled: true, is_paired: true });
            connection.await_attach().context("cannot attach to /management, which declares the queues")
        };
        // The sender comes last, so that its credit is still to be read.
        let (_, first_reply_count) = attach(REPLIES, Role::Receiver)?;
        attach(REQUESTS, Role::Sender)?;
        Ok(Self { connection, requests: 0, request_limit: 0, first_reply_count })
    }

    /// Returns the reply's `message_count`.
    fn call(&mut self, method: &str, path: &str, arguments: Option<&QueueArguments>) -> Result<u64> {
        let Self { connection, requests, request_limit, first_reply_count } = self;
        while room(*requests, *request_limit) == 0 || room(*requests, connection.decoder.outgoing_limit) == 0
        {
            let limit = connection.wait(|frame| {
                if let Frame::Flow(link) = frame { Ok(link) } else { Err(frame.unexpected()) }
            })?;
            *request_limit = limit.map_or(*request_limit, |(_, limit)| limit);
        }
        let delivery_count = first_reply_count.wrapping_add(*requests);
        connection.grant(*requests, Credit { handle: REPLIES, delivery_count, credit: 1 });
        let request = request(*requests, method, path, arguments);
        TransferHead::new(REQUESTS, *requests, true).write(
            &mut connection.transport.out,
            request.len(),
            false,
        );
        connection.transport.out.extend(request);
        *requests += 1;
        connection.wait_until(|frame| match frame {
            Frame::Transfer { message, .. } => read_reply(message).map(Some),
            Frame::Flow(link) => {
                *request_limit = link.map_or(*request_limit, |(_, limit)| limit);
                Ok(None)
            }
            other => Err(other.unexpected()),
        })
    }
}

impl Admin for Management {
    fn create(&mut self, session: &Session, plan: &Plan, queue: usize) -> Result<()> {
        let path = address(session, queue);
        let length = self.call("PUT", &path, Some(&plan.queue_arguments));
        if length.with_context(|| format!("cannot declare the queue {}", session.queue(queue)))? > 0 {
            self.call("DELETE", &format!("{path}/messages"), None)?;
        }
        Ok(())
    }

    fn remove(&mut self, session: &Session, _: &Plan, queue: usize) -> Result<u64> {
        self.call("DELETE", &address(session, queue), None)
    }

    fn length(&mut self, session: &Session, queue: usize) -> Result<Option<u64>> {
        self.call("GET", &address(session, queue), None).map(Some)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

/// With `arguments`, its body describes a durable queue.
fn request(id: u32, method: &str, path: &str, arguments: Option<&QueueArguments>) -> Vec<u8> {
    let mut message = Vec::new();
    let mut out = Writer::new(&mut message);
    out.describe(Section::Properties.descriptor()).fields(|out| {
        out.value(Value::ULong(id.into()));
        out.value(Value::Null);
        [path, method, "$me"].into_iter().for_each(|text| out.string(text.as_bytes()));
    });
    out.describe(Section::AmqpValue.descriptor());
    let Some(arguments) = arguments else {
        out.value(Value::Null);
        return message;
    };
    out.map(|out| {
        out.string(b"durable");
        out.value(Value::Bool(true));
        out.string(b"arguments");
        out.map(|out| {
            for (name, text) in arguments.pairs() {
                out.string(name.as_bytes());
                out.value(match typed(text) {
                    leveret_model::Value::Integer(number) => Value::Long(number),
                    leveret_model::Value::Bool(flag) => Value::Bool(flag),
                    _ => Value::String(text.as_bytes()),
                });
            }
        });
    });
    message
}

fn read_reply(mut message: &[u8]) -> Result<u64> {
    let (mut status, mut body) = (Value::Null, Value::Null);
    while !message.is_empty() {
        match Section::read(&mut message).context(FOREIGN)? {
            (Section::Properties, Value::List(properties)) => [_, _, _, status] = properties.fields(),
            (Section::AmqpValue, value) => body = value,
            _ => {}
        }
    }
    let [status, reason] =
        [status, body].map(|text| String::from_utf8_lossy(text.as_text().unwrap_or_default()));
    ensure!(status.starts_with('2'), "the broker answered {status} {reason}");
    let count = if let Value::Map(queue) = body { queue.get("message_count") } else { None };
    Ok(if let Some(Value::ULong(count)) = count { count } else { 0 })
}
