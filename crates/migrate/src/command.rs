//! The command's arguments, and its phases: report, import, move, compare.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use leveret_ctl::{Target, counted};
use leveret_model::Access;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::LocalSet;

use crate::comparison::Comparison;
use crate::error::Error;
use crate::leveret::{Import, ImportOutcome, Leveret};
use crate::output::{note, say, say_list, some_of};
use crate::plan::definitions::Importer;
use crate::plan::queues::Rules;
use crate::plan::report::Report;
use crate::plan::survey::{Selection, Survey};
use crate::rabbitmq::address::Source;
use crate::rabbitmq::connections::{Connections, lock_names};
use crate::rabbitmq::management::{Management, Overview};
use crate::supervisor::Supervisor;
use crate::transfer::context::Context;

/// An import of many definitions, or the release of many held messages, can take this long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const TURNS_AT_ONCE: usize = 8;
const NO_ANSWER: u8 = 2;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Arguments {
    /// Only report what would carry over and what would differ. Neither broker is changed
    #[arg(long)]
    dry_run: bool,
    /// End once RabbitMQ's queues are empty, even if clients are still connected to it
    #[arg(long)]
    until_empty: bool,
    /// End an unfinished migration without RabbitMQ, and let in the messages that Leveret holds back
    #[arg(long, conflicts_with_all = ["source", "dry_run", "until_empty"])]
    abandon: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    target: Target,
}

/// As with `diff`, the exit code is 0 if the counts agree, 1 if they do not, and 2 if they could not be compared.
pub fn run(arguments: Arguments) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.map_err(|cause| Error::Refused(format!("cannot start: {cause}"))).and_then(|runtime| {
            let outcome = LocalSet::new().block_on(&runtime, migrate(arguments));
            // A request to a broker that hangs must not keep the process.
            runtime.shutdown_background();
            outcome
        });
    match outcome {
        Ok(agrees) => ExitCode::from(u8::from(!agrees)),
        Err(error) => {
            note(format!("leveret: {error}"));
            NO_ANSWER.into()
        }
    }
}

async fn migrate(arguments: Arguments) -> Result<bool, Error> {
    let Arguments { dry_run, until_empty, abandon: is_abandoning, source, rules, target } = arguments;
    let leveret = Leveret(Arc::new(target.client(Some(REQUEST_TIMEOUT)).map_err(Error::Leveret)?));
    if is_abandoning {
        return abandon(&leveret, &rules.selection).await;
    }
    let (cx, survey) = connect(source, leveret, &rules).await?;
    let (fates, proposal) = (rules.fates(&survey), Importer::default().propose(&survey, &rules.selection)?);
    let outcome = match proposal.document_with_waiting_links() {
        Some(document) => cx.leveret.import(&document, Import::DryRun).await?,
        None => ImportOutcome::default(),
    };
    let report = Report {
        survey: &survey,
        selection: &rules.selection,
        fates: &fates,
        proposal: &proposal,
        outcome: &outcome,
        has_stream_protocol: cx.connections.has_stream_protocol(),
    };
    report.print();
    say("");
    if dry_run {
        say("This was a dry run. Nothing has been changed.");
        return Ok(!report.leaves_messages());
    }
    let cx = Rc::new(cx);
    let mut supervisor = Supervisor::new(Rc::clone(&cx), rules.clone(), until_empty);
    supervisor.begin(&survey, &[outcome.skipped, outcome.remarks].concat()).await?;
    say("Moving messages. Applications can switch to Leveret now.");
    let outcome = move_and_compare(&cx, &mut supervisor, &rules.selection).await;
    if !matches!(outcome, Ok(true))
        && cx.leveret.migrations().await.is_ok_and(|it| it.queues.iter().any(|it| !it.is_finished))
    {
        say(
            "Leveret holds back new messages for the queues that are not done. Run this again, or end it with --abandon.",
        );
    }
    outcome
}

/// Finds all that would stop the run later, while nothing has been changed.
async fn connect(source: Source, leveret: Leveret, rules: &Rules) -> Result<(Context, Survey), Error> {
    let address = source.resolve()?;
    let management = Management(Arc::new(address.management(REQUEST_TIMEOUT)?));
    let overview = management.overview().await?;
    if overview.product_name == "Leveret" || overview.rabbitmq_version.is_empty() {
        return Err(Error::Refused(format!("the broker at {} is not a RabbitMQ", management.0.place())));
    }
    let survey = Survey::take(&management, &leveret).await?;
    check_pattern(&survey, &rules.selection)?;
    let amqp = address.amqp(&overview)?;
    let has_streams =
        survey.rabbitmq.queues.values().any(|it| it.is_stream() && rules.selection.has_queue(&it.name));
    let stream =
        address.stream(&overview, &amqp).or_else(|error| if has_streams { Err(error) } else { Ok(None) })?;
    let connections = Connections::new(amqp, stream);
    check_vhosts(&survey, &rules.selection, &connections, &overview.cluster_name).await?;
    let Overview { rabbitmq_version, cluster_name, .. } = &overview;
    say(format!(
        "From RabbitMQ {rabbitmq_version} '{cluster_name}' at {} and {}",
        management.0.place(),
        connections.place()
    ));
    say(format!("To Leveret at {}", leveret.0.place()));
    let cx = Context {
        leveret,
        management,
        connections,
        source: survey.cluster_id().unwrap_or(cluster_name).into(),
        run: getrandom::u64()
            .map_err(|cause| Error::Refused(format!("cannot get a random number: {cause}")))?,
        ignores_delivery_limits: rules.ignore_delivery_limits,
        max_message_size: survey.max_message_size.into(),
        has_alarm: false.into(),
        spares_auto_delete: true.into(),
        is_stopping: false.into(),
        longest_pause: Duration::ZERO.into(),
        turns: Semaphore::new(TURNS_AT_ONCE),
    };
    Ok((cx, survey))
}

/// A mistyped pattern would move nothing, and succeed.
fn check_pattern(survey: &Survey, selection: &Selection) -> Result<(), Error> {
    let unfinished = survey.migrations.iter().filter(|(_, it)| !it.is_finished).map(|(name, _)| name);
    if selection.has_pattern()
        && !survey.rabbitmq.queues.keys().chain(unfinished).any(|it| selection.has_queue(it))
    {
        return Err(Error::Refused(
            "--queues matches none of RabbitMQ's queues in the chosen virtual hosts".into(),
        ));
    }
    Ok(())
}

async fn check_vhosts(
    survey: &Survey,
    selection: &Selection,
    connections: &Connections,
    cluster: &str,
) -> Result<(), Error> {
    let exists = |name: &&String| survey.rabbitmq.list("vhosts").iter().any(|it| it["name"] == **name);
    if let Some(name) = selection.vhosts.iter().find(|name| !exists(name)) {
        return Err(Error::Refused(format!("RabbitMQ has no virtual host '{name}'")));
    }
    let queues = survey.rabbitmq.queues.values().filter(|queue| selection.has_queue(&queue.name));
    for (vhost, is_stream) in BTreeSet::from_iter(queues.map(|queue| (&queue.name.vhost, queue.is_stream())))
    {
        connections.check(vhost, cluster).await?;
        if is_stream {
            connections.check_streams(vhost, cluster).await?;
        }
        if let Some(lock) = lock_names().find(|lock| !survey.may(Access::Configure, vhost, lock)) {
            return Err(Error::Refused(format!(
                "RabbitMQ's user '{}' may not declare the exclusive queue '{lock}' in '{vhost}', which keeps two runs apart",
                survey.rabbitmq.user
            )));
        }
    }
    Ok(())
}

async fn move_and_compare(
    cx: &Context,
    supervisor: &mut Supervisor,
    selection: &Selection,
) -> Result<bool, Error> {
    let watched = tokio::select! {
        outcome = supervisor.watch() => outcome.map(|()| true),
        () = interrupted() => Ok(false),
    };
    tokio::select! {
        () = supervisor.stop() => {}
        () = interrupted() => return Err(Error::Refused("interrupted".into())),
    }
    let mut is_final = watched?;
    let mut comparison = Comparison::take(cx, supervisor, is_final).await?;
    if is_final {
        is_final = tokio::select! {
            outcome = comparison.finish(cx, selection) => outcome.map(|()| true)?,
            () = interrupted() => false,
        };
    }
    comparison.print(cx.connections.has_stream_protocol());
    let handover = &supervisor.handover;
    let links = handover.waiting.iter().map(|(link, plugin)| {
        format!("{link}: it waits for {}. Run this again after that", handover.advice(plugin))
    });
    say_list("Not imported, as RabbitMQ still runs them:", &Vec::from_iter(links));
    let moved = counted(comparison.moved(), "message");
    match (is_final, comparison.agrees()) {
        (false, _) => say(format!("Stopped after {moved}.")),
        (true, false) => say(format!("The counts do not agree. {moved} moved.")),
        (true, true) => {
            let is_whole =
                selection.vhosts.is_empty() && !selection.has_pattern() && comparison.others.is_empty();
            let queues = if is_whole { "RabbitMQ's queues" } else { "the queues that were moved" };
            say(format!("The counts agree: {moved} moved, and none is left in {queues}."))
        }
    }
    if is_final && !comparison.others.is_empty() {
        say(format!("RabbitMQ still has messages in other queues: {}.", some_of(&comparison.others)));
    }
    if is_final && !supervisor.clients.is_empty() {
        say(format!(
            "Still connected to RabbitMQ: {}. Run this again for what they send.",
            some_of(&supervisor.clients)
        ));
    }
    Ok(is_final && comparison.agrees())
}

/// Never, if the signals cannot be caught. They then end the process, which loses nothing either.
async fn interrupted() {
    match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(mut interrupt), Ok(mut terminate)) => {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        }
        _ => std::future::pending().await,
    }
}

/// Returns whether each queue had room for what was held back.
async fn abandon(leveret: &Leveret, selection: &Selection) -> Result<bool, Error> {
    let mut unfinished = leveret.migrations().await?.queues;
    unfinished.retain(|it| !it.is_finished && selection.has_queue(&it.name()));
    let (mut ended, mut full) = (Vec::new(), Vec::new());
    for migration in unfinished {
        match leveret.finish(&migration.name()).await? {
            true => ended.push(migration),
            false => full.push(migration.name().to_string()),
        }
    }
    let (queues, held) = (counted(ended.len() as u64, "queue"), ended.iter().map(|it| it.held).sum());
    say(format!(
        "Ended the migration of {queues}, and let in {} that had been held back.",
        counted(held, "message")
    ));
    say_list(
        "Not ended, as their length limits would drop messages. Let consumers make room, or raise the limits, and run this again:",
        &full,
    );
    Ok(full.is_empty())
}
