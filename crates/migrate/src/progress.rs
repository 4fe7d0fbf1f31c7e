//! The line that says how far the run is, and what it waits for.

use std::time::{Duration, Instant};

use leveret_ctl::number;

use crate::output::{note, redraw, some_of};
use crate::transfer::context::{Status, Transfer};

/// Between two lines, where there is no terminal to redraw one.
const LOG_INTERVAL: Duration = Duration::from_secs(5);
const WAITS: [(Status, &str); 3] = [
    (Status::Consumed, "consumers to move from"),
    (Status::Full, "room in"),
    (Status::RunningOut, "delays to run out in"),
];

#[derive(Default)]
pub(crate) struct Progress {
    /// When it was last shown, and how many had been moved by then.
    shown: Option<(Instant, u64)>,
    logged: Option<(Instant, String)>,
}

impl Progress {
    /// `waits` are the reasons beyond the queues' own for which the run cannot end.
    pub fn show(&mut self, transfers: &[&Transfer], held: u64, waits: &[String]) {
        let sum = |count: fn(&Transfer) -> u64| transfers.iter().map(|it| count(it)).sum::<u64>();
        let (moved, left) = (sum(|it| it.moved.get()), sum(|it| it.left.get()));
        let mut line = format!("{} moved, {} left", number(moved), number(left));
        if let Some((at, before)) = self.shown.replace((Instant::now(), moved)).filter(|it| moved > it.1) {
            line += &format!(
                ", {} a second",
                number(((moved - before) as f64 / at.elapsed().as_secs_f64()) as u64)
            );
        }
        if held > 0 {
            line += &format!(", {} new held back", number(held));
        }
        let names = |holds: &dyn Fn(&Status) -> bool| {
            some_of(transfers.iter().filter(|it| holds(&it.status.borrow())).map(|it| &it.name))
        };
        let of_queues = WAITS.iter().map(|(status, what)| (names(&|it| it == status), *what));
        let others = [
            (names(&|it| matches!(it, Status::Trouble(_))), "an error to pass in"),
            (names(&|it| *it == Status::Alarm), "Leveret's alarm to end, for"),
        ];
        let of_queues = of_queues
            .chain(others)
            .filter(|it| !it.0.is_empty())
            .map(|(names, what)| format!("{what} {names}"));
        let all: Vec<_> = of_queues.chain(waits.iter().cloned()).collect();
        if !all.is_empty() {
            line += &format!(". Waiting for {}", all.join("; for "));
        }
        let is_due =
            self.logged.as_ref().is_none_or(|(at, last)| at.elapsed() >= LOG_INTERVAL && *last != line);
        if !redraw(&line) && is_due {
            note(&line);
            self.logged = Some((Instant::now(), line));
        }
    }
}
