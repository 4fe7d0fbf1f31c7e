//! Carries the link between a gateway and the leader over a socket. A frame has one list of messages, as a blob.

use std::io;
use std::time::Duration;

use futures_lite::FutureExt;
use leveret_gateway::{Message, decode, encode};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::PeerSocket;
use crate::net::{halves, invalid};

/// Sends the `outgoing` lists, and gives `receive` those that come, until either direction ends. Each side sends
/// often, if only an empty list, so silence ends it too.
pub async fn carry<Out: Message, In: Message>(
    socket: PeerSocket,
    max_silence: Duration,
    mut outgoing: UnboundedReceiver<Vec<Out>>,
    receive: impl Fn(Vec<In>),
) -> io::Result<()> {
    let (mut receiver, mut sender) = halves(socket);
    receiver.max_silence = max_silence;
    let sending = async {
        while let Some(messages) = outgoing.recv().await {
            sender.send_with(&(), &[encode(messages)]).await?;
        }
        Ok(())
    };
    let receiving = async move {
        loop {
            let ((), blobs) = receiver.receive_with().await?;
            blobs.iter().try_for_each(|blob| decode(blob).map(&receive)).map_err(invalid)?;
        }
    };
    sending.or(receiving).await
}
