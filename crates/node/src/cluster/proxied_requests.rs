//! HTTP requests that other nodes pass on, on their way to whoever serves the API.

use std::net::SocketAddr;

use leveret_replication::PeerSocket;
use tokio::sync::{Mutex, mpsc};

/// A connection with one request, and its client's address. `None` is the owner of the other node.
type Relayed = (PeerSocket, Option<SocketAddr>);

pub struct RelayedRequests {
    sender: mpsc::UnboundedSender<Relayed>,
    receiver: Mutex<mpsc::UnboundedReceiver<Relayed>>,
}

impl Default for RelayedRequests {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: receiver.into() }
    }
}

impl RelayedRequests {
    pub(super) fn push(&self, request: Relayed) {
        drop(self.sender.send(request));
    }

    pub async fn next(&self) -> Relayed {
        self.receiver.lock().await.recv().await.expect("the sender lives as long as the receiver")
    }
}
