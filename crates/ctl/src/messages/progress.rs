//! The line on a terminal that shows how a long command is going. It is erased when dropped.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use super::wording::number;

const INTERVAL: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";
const BAR_WIDTH: u64 = 20;

pub(super) struct Progress {
    phase: &'static str,
    is_shown: bool,
    start: Instant,
    drawn: Instant,
}

impl Progress {
    pub fn new(phase: &'static str) -> Self {
        let now = Instant::now();
        let progress = Self { phase, is_shown: io::stderr().is_terminal(), start: now, drawn: now };
        progress.draw(&format!("{:4} s  {phase}", 0));
        progress
    }

    pub fn show(&mut self, done: u64, estimate: Option<u64>) {
        if self.is_shown && self.drawn.elapsed() >= INTERVAL {
            self.drawn = Instant::now();
            let elapsed = self.start.elapsed();
            self.draw(&format!(
                "{:4} s  {}  {}",
                elapsed.as_secs(),
                self.phase,
                gauge(done, estimate, elapsed)
            ));
        }
    }

    fn draw(&self, line: &str) {
        if self.is_shown {
            let _ = write!(io::stderr(), "{ERASE_LINE}{line}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.draw("");
    }
}

fn gauge(done: u64, estimate: Option<u64>, elapsed: Duration) -> String {
    // An estimate may be too low, and only the end is 100%.
    let Some(percent) = estimate.and_then(|total| Some(done.saturating_mul(100).checked_div(total)?.min(99)))
    else {
        let rate = done as f64 / elapsed.as_secs_f64();
        return format!("{} so far, {} a second", number(done), number(rate as u64));
    };
    let bar = "#".repeat((percent * BAR_WIDTH / 100) as usize);
    format!("[{bar:-<width$}] {percent:2}%  {} so far", number(done), width = BAR_WIDTH as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_needs_an_estimate_and_survives_a_wrong_one() {
        let shown = |estimate| gauge(5000, estimate, Duration::from_secs(2));
        assert_eq!(shown(Some(10_000)), "[##########----------] 50%  5,000 so far");
        assert_eq!(shown(Some(1)), "[###################-] 99%  5,000 so far");
        assert_eq!(shown(Some(0)), "5,000 so far, 2,500 a second");
    }
}
