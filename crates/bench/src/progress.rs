//! The line on a terminal that shows how a run is going.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::report::readable;

const INTERVAL: Duration = Duration::from_millis(500);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    start: Instant,
    /// When the line was last drawn, and with what count.
    last: Mutex<(Instant, u64)>,
}

impl Progress {
    pub fn new() -> Self {
        Self { start: Instant::now(), last: Mutex::new((Instant::now(), 0)) }
    }

    pub fn show(&self, phase: &str, done: u64) {
        let (Ok(mut last), now) = (self.last.try_lock(), Instant::now()) else { return };
        if done < last.1 {
            *last = (now, done);
        }
        if now - last.0 < INTERVAL {
            return;
        }
        let mut line = format!("{:4} s  {phase}", (now - self.start).as_secs());
        if done > 0 {
            let rate = (done - last.1) as f64 / (now - last.0).as_secs_f64();
            line += &format!("  {} so far, {} a second", readable(done as f64), readable(rate.round()));
        }
        *last = (now, done);
        draw(&line);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        draw("");
    }
}

fn draw(line: &str) {
    // A terminal that has gone away must not keep the run from deleting its queues.
    let _ = write!(io::stderr(), "{ERASE_LINE}{line}");
}
