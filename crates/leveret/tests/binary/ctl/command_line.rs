//! What needs no broker.

use super::*;

#[test]
fn misuse_is_64_and_prints_nothing_to_standard_output() {
    for (line, named) in
        [("list_burrows", "list_burrows"), ("list_queues colour", "colour"), ("eval node().", "Erlang")]
    {
        let run = Run::of(&mut ctl(line), "");
        assert_eq!(run.output, "");
        run.fails(64, named);
    }
}

#[test]
fn a_link_with_the_name_of_a_rabbitmq_tool_is_ctl() {
    let directory = tempfile::tempdir().unwrap();
    for name in
        ["rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-upgrade", "rabbitmq-queues", "rabbitmq-streams"]
    {
        let link = directory.path().join(name);
        std::os::unix::fs::symlink(leveret().get_program(), &link).unwrap();
        Run::of(Command::new(link).arg("add_user"), "").fails(64, &format!("Usage: {name} add_user"));
    }
}

#[test]
fn completions_know_the_commands_and_columns() {
    let script = Run::of(leveret().args(["completions", "zsh"]), "").succeeds();
    assert!(["serve", "list_queues", "messages_ready"].iter().all(|word| script.contains(word)));
}
