//! `leveret audit`: shows the latest entries of the audit trail, or exports all that match.

use serde::Deserialize;
use serde_json::{Value, json};

use super::columns::table;
use super::wording::{short_time, shortened};
use super::{Verdict, files, note, print, print_json, shaped};
use crate::call::USUAL_TIMEOUT;
use crate::failure::Failure;
use crate::text::plain;
use crate::{Route, Target};

/// The most that the API gives at once.
const MAX_PAGE: usize = 1000;
const CHANGE_CHARACTERS: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only what this user did. (owner) is the control socket, and (broker) the broker itself
    #[arg(long)]
    user: Option<String>,
    /// Only this action, or those that begin or end with these words: queue.deleted, queue or deleted
    #[arg(long)]
    action: Option<String>,
    /// Only objects whose name has this text
    #[arg(long)]
    name: Option<String>,
    /// Only this virtual host [default: all]
    #[arg(short = 'p', long)]
    vhost: Option<String>,
    /// Only requests from this IP address
    #[arg(long)]
    address: Option<String>,
    /// From this date or time, or an age such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this date or time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// How many of the latest to show
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print them as one JSON object, with all their values
    #[arg(long)]
    json: bool,
    /// Write all that match, oldest first
    #[arg(long, value_name = "FORMAT", value_parser = ["jsonl", "csv"], ignore_case = true, conflicts_with_all = ["limit", "json"])]
    export: Option<String>,
    /// The file for the export, which must not exist [default: standard output]
    #[arg(short, long, value_name = "FILE", requires = "export")]
    output: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
struct Page {
    entries: Vec<Value>,
    next: Option<String>,
    trail: Value,
}

impl Arguments {
    fn filtered(&self, route: Route) -> Route {
        let filters = [
            ("user", &self.user),
            ("action", &self.action),
            ("name", &self.name),
            ("vhost", &self.vhost),
            ("address", &self.address),
            ("since", &self.since),
            ("until", &self.until),
        ];
        let given = filters.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        given.fold(route, |route, (name, value)| route.query(name, value))
    }

    /// As many pages as the limit needs, joined into one.
    fn latest(&self) -> Result<Page, Failure> {
        let client = self.target.client(Some(USUAL_TIMEOUT))?;
        let mut all = Page { entries: Vec::new(), next: None, trail: Value::Null };
        loop {
            let wanted = (self.limit as usize - all.entries.len()).min(MAX_PAGE);
            let route = self.filtered(Route::new(["audit"])).query("limit", &wanted.to_string());
            let route = all.next.iter().fold(route, |route, next| route.query("after", next));
            let page: Page = shaped(&client.get(&route)?)?;
            all.entries.extend(page.entries);
            (all.next, all.trail) = (page.next, page.trail);
            if all.next.is_none() || all.entries.len() >= self.limit as usize {
                return Ok(all);
            }
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Verdict, Failure> {
    if let Some(format) = &arguments.export {
        let route = arguments.filtered(Route::new(["audit", "export"])).query("format", format);
        files::save(arguments.output.as_deref(), || Ok(arguments.target.client(None)?.stream(&route)?))?;
        return Ok(Verdict::Yes);
    }
    let Page { mut entries, next, trail } = arguments.latest()?;
    entries.reverse();
    let headings = ["TIME (UTC)", "USER", "VIA", "ADDRESS", "ACTION", "VHOST", "NAME", "MESSAGES", "CHANGE"];
    match (arguments.json, entries.is_empty()) {
        (true, _) => print_json(&json!({"entries": entries, "trail": trail}))?,
        (false, true) => print(&["No entry matches".into()])?,
        (false, false) => print(&table(headings, entries.iter().map(row).collect()))?,
    }
    if next.is_some() {
        note("there may be earlier entries. Raise --limit, or use --export");
    }
    if trail["enabled"] == false {
        note("the audit trail is switched off, by audit.enabled");
    }
    Ok(Verdict::Yes)
}

fn row(entry: &Value) -> [String; 9] {
    let field = |name: &str| plain(&entry[name]);
    let [user, via, address, action, vhost, name, messages] =
        ["user", "via", "address", "action", "vhost", "name", "messages"].map(field);
    [
        short_time(&field("time")),
        user,
        via,
        address,
        action,
        vhost,
        name,
        messages,
        shortened(&change(entry), CHANGE_CHARACTERS),
    ]
}

/// The values that differ, and then the details. What is empty or off is left out.
fn change(entry: &Value) -> String {
    let (before, after) = (&entry["before"], &entry["after"]);
    let names = |values: &Value| {
        values.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect::<Vec<_>>()
    };
    let is_blank =
        |value: &Value| [json!(null), json!(false), json!(""), json!([]), json!({})].contains(value);
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut all = [names(before), names(after)].concat();
    all.sort_unstable();
    all.dedup();
    let differences = all.into_iter().filter(|name| before[name] != after[name]).filter_map(|name| {
        let (old, new) = (&before[&name], &after[&name]);
        match (before.is_null(), after.is_null()) {
            (false, false) => Some(format!("{name}: {} -> {}", shown(old), shown(new))),
            _ => [old, new]
                .into_iter()
                .find(|it| !is_blank(it))
                .map(|value| format!("{name}: {}", shown(value))),
        }
    });
    let details = entry["details"].as_object().into_iter().flatten();
    let details = details.filter(|(name, value)| !is_blank(value) && *name != "repair_id");
    differences
        .chain(details.map(|(name, value)| format!("{name}: {}", shown(value))))
        .collect::<Vec<_>>()
        .join(", ")
}
