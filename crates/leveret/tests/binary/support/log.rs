//! The log of one run, gathered by a thread.

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex};

use super::TIMEOUT;

#[derive(Default)]
struct Lines {
    text: String,
    has_ended: bool,
}

#[derive(Clone, Default)]
pub struct Log(Arc<(Mutex<Lines>, Condvar)>);

impl Log {
    pub fn follow(output: impl Read + Send + 'static) -> Self {
        let log = Self::default();
        let shared = Arc::clone(&log.0);
        std::thread::spawn(move || {
            let (lines, changed) = &*shared;
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                lines.lock().unwrap().text.extend([&line, "\n"]);
                changed.notify_all();
            }
            lines.lock().unwrap().has_ended = true;
            changed.notify_all();
        });
        log
    }

    pub fn text(&self) -> String {
        self.0.0.lock().unwrap().text.clone()
    }

    /// The address in the line "listening for `protocol`".
    pub fn address(&self, protocol: &str) -> SocketAddr {
        let words = format!("listening for {protocol} ");
        self.wait_for(&words);
        // A listener that opens again gets another port.
        let text = self.0.0.lock().unwrap().text.clone();
        let line = text.lines().rfind(|line| line.contains(&words)).unwrap();
        line.split_whitespace().find_map(|word| word.strip_prefix("address=")).unwrap().parse().unwrap()
    }

    /// The first line that contains `words`.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        let (lines, changed) = &*self.0;
        let is_awaited = |lines: &mut Lines| !lines.has_ended && !lines.text.contains(words);
        let (lines, _) = changed.wait_timeout_while(lines.lock().unwrap(), TIMEOUT, is_awaited).unwrap();
        let line = lines.text.lines().find(|line| line.contains(words)).map(String::from);
        drop(lines);
        match line {
            Some(line) => line,
            None => panic!("the log does not say {words:?}"),
        }
    }
}
