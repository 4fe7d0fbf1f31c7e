//! What the clients of all protocols share: a socket with batched reads and writes, and the wait for an answer.

mod connection;
mod inbox;
mod socket;
mod transport;

pub use connection::{Connection, Decoder};
pub use inbox::Unread;
pub use transport::Transport;

#[cfg(test)]
pub mod tests {
    use std::io::Read;

    use anyhow::Result;

    use super::Decoder;
    use super::inbox::Inbox;

    /// The events of `stream`, which must be the same in reads of any size.
    pub fn decode<D: Decoder>(
        stream: &[u8],
        show: impl Fn(D::Event<'_>) -> String,
    ) -> Result<(D, Vec<String>)> {
        let in_reads_of = |size| -> Result<_> {
            let (mut inbox, mut source, mut decoder, mut events) =
                (Inbox::new(), stream, D::default(), Vec::new());
            while inbox.read_from((&mut source).take(size))? > 0 {
                while let Some(event) = decoder.next_event(inbox.unread())? {
                    events.push(show(event));
                }
            }
            Ok((decoder, events))
        };
        let (decoder, events) = in_reads_of(u64::MAX)?;
        for size in [1, 7, 5000] {
            assert_eq!(in_reads_of(size)?.1, events, "in reads of {size}");
        }
        Ok((decoder, events))
    }
}
