//! What a check has found, in an operator's words.

use leveret_check::Checkup;
use leveret_ctl::{counted, printable, size};
use leveret_engine::{Account, LOST_AND_FOUND, Salvaged, SalvagedQueue};
use leveret_store::{Corruption, Findings, Repaired};

/// The most corruptions listed for one file. One that was overwritten can have thousands.
const MAX_CORRUPTIONS_OF_A_FILE: usize = 10;

pub fn findings(checkup: &Checkup) -> String {
    let (findings, salvaged) = (checkup.findings(), checkup.salvaged());
    let mut lines =
        vec![format!("Read {}, {}.", counted(findings.files as u64, "file"), size(findings.bytes))];
    if findings.torn_bytes > 0 {
        lines.push(format!(
            "The journal ends in {} of an unfinished write, as a power cut leaves. That is no damage.",
            size(findings.torn_bytes)
        ));
    }
    if checkup.is_sound() {
        lines.push(format!("No damage. The directory holds {}.", contents(salvaged)));
    } else {
        lines.extend(section("Damage", damage(checkup)));
        let losses = losses(findings, salvaged);
        lines.extend(section("Lost", if losses.is_empty() { vec!["nothing".into()] } else { losses }));
        lines.extend(section("Saved", saved(salvaged)));
    }
    if !salvaged.unaccepted.is_empty() {
        lines.extend(section("Users to accept", accounts(&salvaged.unaccepted)));
    }
    lines.join("\n") + "\n"
}

pub fn repair(Repaired { report, kept }: &Repaired) -> String {
    let mut lines = vec![format!("\nRepaired. The list above is kept in {}.", report.display())];
    if !kept.is_empty() {
        let kept = kept.iter().map(|path| path.display().to_string()).collect();
        lines.extend(section("Damaged files, which Leveret no longer needs", kept));
    }
    lines.join("\n") + "\n"
}

fn section(title: &str, lines: Vec<String>) -> impl Iterator<Item = String> {
    [format!("\n{title}:")].into_iter().chain(lines.into_iter().map(|line| format!("  {line}")))
}

fn damage(checkup: &Checkup) -> Vec<String> {
    let (corruptions, mut lines) = (&checkup.findings().corruptions, Vec::new());
    for of_file in corruptions.chunk_by(|one, other| one.path == other.path) {
        lines.extend(of_file.iter().take(MAX_CORRUPTIONS_OF_A_FILE).map(Corruption::to_string));
        if let more @ 1.. = of_file.len().saturating_sub(MAX_CORRUPTIONS_OF_A_FILE) {
            lines.push(format!("and {} in that file", counted(more as u64, "more place")));
        }
    }
    if corruptions.is_empty() {
        lines.push("the journal contradicts itself or the checkpoint".into());
    }
    lines
}

fn losses(findings: &Findings, salvaged: &Salvaged) -> Vec<String> {
    let mut lines: Vec<_> =
        salvaged.queues.iter().filter(|queue| queue.lost > 0).map(lost_messages).collect();
    if let count @ 1.. = findings.lost_entries.iter().map(|entries| entries.end - entries.start).sum() {
        lines.push(format!("the records of {} to the journal", counted(count, "write")));
    }
    if findings.may_lack_more {
        lines.push("whatever was written after the last readable entry of the journal".into());
    }
    if salvaged.skipped_records > 0 {
        lines.push(format!(
            "{} about things that are unknown",
            counted(salvaged.skipped_records, "later record")
        ));
    }
    if findings.lacks_records() || salvaged.skipped_records > 0 {
        lines.push("  Messages may be missing, and acknowledged ones may come again.".into());
        lines.push("  Changes to queues, bindings, policies, users and permissions may be undone.".into());
    }
    if findings.lacks_rows {
        lines.push(
            "some deduplication keys or ledger entries, so a duplicate may pass or a trace have gaps".into(),
        );
        let users = salvaged.queues.iter().filter(|queue| queue.has_rows);
        lines.extend(users.map(|queue| format!("  perhaps of {}", title(queue))));
    }
    lines
}

fn lost_messages(queue: &SalvagedQueue) -> String {
    let when = match queue.lost_between {
        [Some(before), Some(after)] => format!(", which came between {before} and {after}"),
        [Some(before), None] => format!(", which came at or after {before}"),
        [None, Some(after)] => format!(", which came at or before {after}"),
        [None, None] => String::new(),
    };
    format!("{} of {}{when}", counted(queue.lost, "message"), title(queue))
}

fn saved(salvaged: &Salvaged) -> Vec<String> {
    let mut lines = vec![contents(salvaged)];
    let placeholders = salvaged.queues.iter().filter(|queue| queue.is_placeholder && queue.kept > 0);
    lines.extend(
        placeholders
            .map(|it| format!("{} of unknown place, now in {}", counted(it.kept, "message"), title(it))),
    );
    if lines.len() > 1 {
        lines.push(format!(
            "to read those: leveret ctl set_permissions -p {LOST_AND_FOUND} USER '.*' '.*' '.*'"
        ));
    }
    if salvaged.users == 0 {
        lines.push("nobody can log in until `leveret ctl import_definitions` or `add_user` is run".into());
    }
    lines
}

fn accounts(accounts: &[Account]) -> Vec<String> {
    let mut lines = Vec::new();
    for Account { user, permissions, topic_permissions } in accounts {
        lines.push(format!("'{}', with the tags [{}]", user.name, user.tags.join(", ")));
        lines.extend(permissions.iter().map(|it| {
            let [configure, write, read] =
                [&it.configure, &it.write, &it.read].map(|pattern| pattern.as_str());
            format!("  in vhost '{}': configure '{configure}', write '{write}', read '{read}'", it.vhost)
        }));
        lines.extend(topic_permissions.iter().map(|it| {
            let (write, read) = (it.write.as_str(), it.read.as_str());
            format!("  at exchange '{}' in vhost '{}': write '{write}', read '{read}'", it.exchange, it.vhost)
        }));
    }
    let advice = [
        "A deleted user, an old password or a permission that was taken away may be among these.",
        "So they can log in only from the broker's machine. Start the broker, correct them, and run:",
        "  leveret ctl accept_users",
    ];
    lines.iter().map(|line| printable(line)).chain(advice.map(String::from)).collect()
}

fn contents(Salvaged { queues, vhosts, users, .. }: &Salvaged) -> String {
    format!(
        "{} in {}, {} and {}",
        counted(queues.iter().map(|queue| queue.kept).sum(), "message"),
        counted(queues.iter().filter(|queue| !queue.holds_delays).count() as u64, "queue"),
        counted(*vhosts as u64, "virtual host"),
        counted(*users as u64, "user"),
    )
}

fn title(SalvagedQueue { vhost, name, holds_delays, .. }: &SalvagedQueue) -> String {
    let kind = if *holds_delays { "delayed exchange" } else { "queue" };
    printable(&format!("{kind} '{name}' in vhost '{vhost}'"))
}
