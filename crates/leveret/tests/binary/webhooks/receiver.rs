//! An HTTP server whose every answer the test gives.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;

use crate::support::TIMEOUT;

pub struct Receiver {
    pub address: SocketAddr,
    connections: mpsc::Receiver<TcpStream>,
}

/// A request that waits for its answer.
pub struct Post {
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    socket: TcpStream,
}

impl Receiver {
    pub fn start() -> Self {
        let (listener, (sender, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || listener.incoming().flatten().try_for_each(|socket| sender.send(socket)));
        Self { address, connections }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.address)
    }

    #[track_caller]
    pub fn next_post(&self) -> Post {
        let socket = self.connections.recv_timeout(TIMEOUT).expect("a webhook should have called by now");
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut reader = BufReader::new(&socket);
        let mut head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let line = head.next().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        let (headers, mut body): (HashMap<_, String>, _) = (head.filter_map(header).collect(), String::new());
        reader.take(headers["content-length"].parse().unwrap()).read_to_string(&mut body).unwrap();
        Post { line, headers, body, socket }
    }
}

impl Post {
    /// `head` is a status, and perhaps header lines.
    pub fn answer(&self, head: &str) {
        let answer = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        (&self.socket).write_all(answer.as_bytes()).unwrap();
    }
}
