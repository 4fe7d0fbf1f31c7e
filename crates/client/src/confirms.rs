//! Telling from acks, nacks and returns what has become of each publish. A return has no number, so it is
//! recognised by its content.

use std::collections::BTreeMap;

use leveret_model::{Message, Properties, PublishOutcome};

use crate::Event;

#[derive(Default)]
pub(crate) struct Confirms {
    published: u64,
    /// Each with whether it was returned.
    unanswered: BTreeMap<u64, (Message, bool)>,
    /// Returns come in the order of their publishes.
    last_returned: u64,
}

impl Confirms {
    pub fn published(&mut self, message: Message) {
        self.published += 1;
        self.unanswered.insert(self.published, (message, false));
    }

    pub fn returned(&mut self, message: &Message) {
        let (back, later) = (message.envelope(), self.last_returned + 1..);
        let is_alike = |sent: &Message| {
            let sent = sent.envelope();
            (sent.exchange, sent.routing_key, sent.body) == (back.exchange, back.routing_key, back.body)
        };
        let is_same = |sent: &Message| is_alike(sent) && sent.envelope().properties == back.properties;
        // Of equal messages, it does not matter which is taken for the returned one.
        if let Some((&number, sent)) = self.unanswered.range_mut(later.clone()).find(|(_, it)| is_same(&it.0))
        {
            (self.last_returned, sent.1) = (number, true);
            return;
        }
        // The broker has changed its headers. In doubt, a message is sent twice rather than lost.
        let message_id = |properties| Properties::trusted(properties).message_id;
        for (sent, is_returned) in self.unanswered.range_mut(later).map(|(_, it)| it) {
            *is_returned |=
                is_alike(sent) && message_id(sent.envelope().properties) == message_id(back.properties);
        }
    }

    pub fn answered(&mut self, tag: u64, multiple: bool, is_ack: bool, events: &mut Vec<Event>) {
        let last = if multiple && tag == 0 { self.published } else { tag };
        let numbers = if multiple { 0 } else { last }..=last;
        for (number, (_, is_returned)) in self.unanswered.extract_if(numbers, |_, _| true) {
            let new = match (is_ack, is_returned) {
                (true, false) => PublishOutcome::Routed,
                (true, true) => PublishOutcome::Unroutable,
                (false, _) => PublishOutcome::Refused,
            };
            match events.last_mut() {
                Some(Event::Confirm { last, count, outcome }) if (*last + 1, *outcome) == (number, new) => {
                    (*last, *count) = (number, *count + 1);
                }
                _ => events.push(Event::Confirm { last: number, count: 1, outcome: new }),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use leveret_model::{Envelope, Time};

    use super::*;

    fn message(body: &str, app_id: &str) -> Message {
        let properties = &Properties { app_id: Some(app_id.as_bytes()), ..Properties::default() }.encode();
        let envelope = Envelope { body: body.as_bytes(), properties, ..Envelope::default() };
        Message::new(&envelope, Time::default(), &mut BytesMut::new())
    }

    fn outcomes(sent: &[(&str, &str)], returned: (&str, &str)) -> String {
        let (mut confirms, mut events) = (Confirms::default(), Vec::new());
        sent.iter().for_each(|(body, app_id)| confirms.published(message(body, app_id)));
        confirms.returned(&message(returned.0, returned.1));
        confirms.answered(sent.len() as u64, true, true, &mut events);
        let letters = events.into_iter().map(|event| match event {
            Event::Confirm { count, outcome, .. } => format!("{outcome:?}")[..1].repeat(count as usize),
            other => panic!("{other:?}"),
        });
        letters.collect()
    }

    #[test]
    fn a_return_marks_one_of_the_publishes_that_equal_it() {
        assert_eq!(outcomes(&[("a", "1"), ("a", "2"), ("a", "2"), ("b", "2")], ("a", "2")), "RURR");
    }

    #[test]
    fn a_return_with_changed_properties_marks_all_that_it_could_be() {
        assert_eq!(outcomes(&[("a", "1"), ("b", "1"), ("a", "2")], ("a", "3")), "URU");
    }
}
