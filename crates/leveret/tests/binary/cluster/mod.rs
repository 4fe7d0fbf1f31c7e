//! Several nodes. `bench/faults` adds a network that can be cut.

mod catching_up;
mod clients;
mod failover;
mod full_disk;
mod kept;
mod maintenance;
mod members;
mod operating;
mod privacy;
mod rollback;

/// Numbered bodies, which `Client::drain` gives back without their padding.
fn padded(count: usize, bytes: usize) -> (Vec<String>, Vec<String>) {
    let numbers: Vec<_> = (0..count).map(|number| format!("message {number};")).collect();
    (numbers.iter().map(|number| number.clone() + &" ".repeat(bytes)).collect(), numbers)
}
