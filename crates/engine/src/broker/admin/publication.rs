//! Publishing without a channel.

use leveret_amqp091::method::BasicPublish;
use leveret_amqp091::{Content, Exception, Properties, ReplyCode};

use super::{check_short, invalid};
use crate::broker::Broker;
use crate::broker::enqueue::Limits;
use crate::broker::publish::{self, IfUnroutable};
use crate::interceptors::intercept;
use crate::message::Envelope;
use crate::receipt;
use crate::specs::Actor;

#[derive(Clone, Copy, Debug, Default)]
pub struct Publication<'a> {
    pub vhost: &'a str,
    /// The default exchange has the empty name.
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub properties: Properties<'a>,
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Published {
    Routed,
    Unroutable,
    /// At least one of its queues had its key. With another body, it is kept as undelivered.
    Duplicate {
        is_kept_as_undelivered: bool,
    },
    /// At least one of its queues was full, and did not take it.
    Refused,
    /// The disk is behind, or is being read. Nothing has happened; call again in a moment.
    TryAgain,
}

impl Broker {
    pub fn publish_as(
        &mut self,
        actor: Actor<'_>,
        publication: &Publication<'_>,
    ) -> Result<Published, Exception> {
        let Publication { vhost, exchange, routing_key, properties, body } = *publication;
        let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
        let caller = self.caller_for(actor, vhost)?;
        check_short("routing key", routing_key)?;
        self.permit_publish(&caller, exchange, routing_key)?;
        let id = self.publishable_exchange(caller.vhost, exchange)?;
        if let Some((user, claimed)) = caller.user.as_ref().zip(properties.user_id) {
            self.permit_user_id(user, claimed)?;
        }
        let mut notes = publish::more_keys(properties.headers, &self.settings.quotas)?.unwrap_or_default();
        self.permit_more_keys(&caller, exchange, notes.as_table())?;
        self.note_untrusted_death(&caller, properties.headers.unwrap_or_default(), &mut notes);
        let encoded = publish::without_blind_copies(properties);
        self.check_content(&encoded, body)?;
        let encoded = intercept(encoded, &self.settings, self.now);
        let content = Content { properties: &encoded, body, shared_body: None };
        let method = BasicPublish { exchange, routing_key, ..BasicPublish::default() };
        let envelope =
            Envelope { notes: notes.as_table(), ..publish::envelope(method, content, &properties)? };
        if envelope.owes_receipt {
            let queue = receipt::address_of(&envelope);
            self.permit_publish(&caller, b"", queue)?;
            if self.lacks_receipt_queue(caller.vhost, &envelope) {
                self.vhost_mut(caller.vhost).past_traffic.publishes.without_receipt_queue += 1;
                return Err(self
                    .queue_resource(caller.vhost, queue)
                    .unmet("is named for a receipt and does not exist"));
            }
        }
        if let Some(reason) = &self.alarm {
            return Err(ReplyCode::ResourceError.because(format!("publishers are blocked: {reason}")));
        }

        self.route(id, &envelope);
        self.router.check()?;
        let Some(prospect) = self.screened_prospect(&envelope).filter(|&it| !self.must_wait(it, &envelope))
        else {
            return Ok(Published::TryAgain);
        };
        // The answer says that it was not routed, as a return does.
        let placed = self.hand_over(id, &envelope, IfUnroutable::Return, prospect.stored, Limits::Apply);
        self.vhost_mut(caller.vhost).past_traffic.publishes.count(placed.takers, true);
        if self.state.traced_vhosts > 0 {
            self.trace_publish(&caller, 0, &envelope);
        }
        Ok(match placed.takers {
            0 => Published::Unroutable,
            _ if prospect.refused => Published::Refused,
            _ if placed.duplicates > 0 => {
                Published::Duplicate { is_kept_as_undelivered: placed.is_kept_as_undelivered }
            }
            _ => Published::Routed,
        })
    }

    /// What the framing checks for a message that comes by AMQP.
    fn check_content(&self, properties: &[u8], body: &[u8]) -> Result<(), Exception> {
        let (size, max) = (body.len() as u64, self.settings.max_message_size);
        if size > max {
            return Err(invalid(format!("message size {size} is larger than configured max size {max}")));
        }
        if !self.fits_frame(properties) {
            return Err(invalid(format!(
                "the properties do not fit a frame of {} bytes",
                self.settings.frame_max
            )));
        }
        Properties::parse(properties)
            .map(drop)
            .map_err(|cause| invalid(format!("invalid properties: {cause}")))
    }
}
