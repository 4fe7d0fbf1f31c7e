//! What the fuzz targets check. Each module has a `check`, which panics if its input shows a bug, and the
//! `seeds` from which a run starts. `CONTRIBUTING.md` says how to run them.

pub mod amqp10_filters;
pub mod amqp10_frames;
pub mod amqp10_messages;
pub mod batches;
pub mod configuration;
pub mod conversions;
pub mod durations;
pub mod erlang_terms;
pub mod frames;
pub mod journal;
pub mod ldap_answers;
pub mod mqtt_packets;
pub mod peers;
pub mod records;
pub mod stomp_frames;
pub mod stream_frames;
pub mod tables;
pub mod websockets;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($module:ident),*) => {
        pub const TARGETS: &[Target] =
            &[$(Target { name: stringify!($module), check: $module::check, seeds: $module::seeds }),*];
    };
}

targets!(
    amqp10_filters,
    amqp10_frames,
    amqp10_messages,
    batches,
    configuration,
    conversions,
    durations,
    erlang_terms,
    frames,
    journal,
    ldap_answers,
    mqtt_packets,
    peers,
    records,
    stomp_frames,
    stream_frames,
    tables,
    websockets
);

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::TARGETS;

    /// Only `fuzz/run` builds these binaries, so they must hold nothing that could stop compiling.
    #[test]
    fn every_target_has_a_binary_that_only_calls_its_check() {
        let read = |name: &str| {
            fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(".targets").join(name)).unwrap()
        };
        for name in TARGETS.iter().map(|target| target.name) {
            let call =
                format!("libfuzzer_sys::fuzz_target!(|input: &[u8]| leveret_fuzz::{name}::check(input));");
            assert_eq!(read(&format!("{name}.rs")), format!("#![no_main]\n\n{call}\n"));
            assert!(read("Cargo.toml").contains(&format!(r#"{{ name = "{name}", path = "{name}.rs" }}"#)));
        }
    }

    /// These parsers are quick enough for a longer run.
    #[test]
    fn ldaps_parsers_take_their_seeds_cut_and_spliced() {
        let mut random = fastrand::Rng::with_seed(0);
        for (name, runs) in [("erlang_terms", 1500), ("ldap_answers", 100_000)] {
            let target = TARGETS.iter().find(|target| target.name == name).unwrap();
            let seeds = (target.seeds)();
            for _ in 0..runs {
                let [mut input, other] = [(); 2].map(|()| random.choice(&seeds).unwrap().clone());
                for _ in 0..random.usize(1..4) {
                    let (at, from) = (random.usize(..=input.len()), random.usize(..other.len()));
                    let end = input.len().min(at + random.usize(..3));
                    let piece = if random.bool() { &[random.u8(..)] } else { &other[from..] };
                    input.splice(at..end, piece.iter().copied().take(random.usize(..6)));
                }
                (target.check)(&input);
            }
        }
    }

    #[test]
    fn every_target_passes_its_seeds_whole_and_with_a_byte_changed() {
        let mut random = fastrand::Rng::with_seed(0);
        for target in TARGETS {
            let seeds = (target.seeds)();
            assert!(!seeds.is_empty(), "{} has no seeds", target.name);
            for mut seed in seeds {
                (target.check)(&seed);
                let at = random.usize(..seed.len());
                seed[at] = random.u8(..);
                (target.check)(&seed);
            }
        }
    }
}
