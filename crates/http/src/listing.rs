//! Filtering, sorting, paging and the choice of columns. None of it runs under the engine's lock.

use std::cmp::Ordering;

use axum::http::StatusCode;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::query::{Parameter, Query};

const DEFAULT_PAGE_SIZE: u32 = 100;
const LARGEST_PAGE_SIZE: u32 = 500;
const LONGEST_FILTER_BYTES: usize = 1024;
const LARGEST_COMPILED_FILTER_BYTES: usize = 1 << 20;
const MOST_COLUMNS: usize = 200;
const MOST_NAME_FIELDS: usize = 8;

const PAGE: Parameter = Parameter::number("page", "From 1. With it, the items come in an envelope.");
const PAGE_SIZE: Parameter = Parameter::number("page_size", "100 unless given, 500 at most.");
const NAME: Parameter = Parameter::text("name", "Only items whose name contains this, in any case.");
const USE_REGEX: Parameter = Parameter::flag("use_regex", "Reads `name` as a regular expression.");
const NAME_FIELDS: Parameter =
    Parameter::text("name_fields", "Up to 8 more fields in which `name` is looked for, with commas between.");
const SORT: Parameter = Parameter::text("sort", "The field to sort by. Dots lead to nested ones.");
const SORT_REVERSE: Parameter = Parameter::flag("sort_reverse", "Reverses the order.");
pub(crate) const COLUMNS: Parameter =
    Parameter::text("columns", "Only these fields, with commas between. Dots lead to nested ones.");
pub(crate) const PARAMETERS: [Parameter; 8] =
    [PAGE, PAGE_SIZE, NAME, USE_REGEX, NAME_FIELDS, SORT, SORT_REVERSE, COLUMNS];

/// An item of a list.
pub(crate) trait Listed: Serialize {
    /// What the name filter looks at.
    fn name(&self) -> &str;

    /// Enough of its JSON to hold what the pointer leads to. Sorting takes this of every item.
    fn part_with(&self, _pointer: &str) -> Value {
        json!(self)
    }
}

/// Says which field of each type the name filter looks at.
macro_rules! listed_by {
    ($field:ident: $($item:ty),*) => {$(
        impl $crate::listing::Listed for $item {
            fn name(&self) -> &str {
                &self.$field
            }
        }
    )*};
}
pub(crate) use listed_by;

/// The fields to show. None at all means every field.
pub(crate) struct Columns(Vec<String>);

impl Columns {
    pub fn new(query: &Query) -> Result<Self, Error> {
        let columns = query.text(COLUMNS).into_iter().flat_map(|columns| columns.split(','));
        let columns: Vec<_> = columns.map(|column| column.trim().to_owned()).collect();
        if columns.len() > MOST_COLUMNS {
            return Err(Error::bad_request(format_args!("columns names more than {MOST_COLUMNS} fields")));
        }
        Ok(Self(columns))
    }

    pub fn of<'a, T>(&'a self, item: &'a T) -> Narrowed<'a, T> {
        Narrowed { columns: self, item }
    }
}

pub(crate) struct Narrowed<'a, T> {
    columns: &'a Columns,
    item: &'a T,
}

impl<T: Serialize> Serialize for Narrowed<'_, T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.columns.0.is_empty() {
            return self.item.serialize(out);
        }
        let columns: Vec<_> = self.columns.0.iter().map(String::as_str).collect();
        narrow(json!(self.item), &columns).serialize(out)
    }
}

fn narrow(value: Value, columns: &[&str]) -> Value {
    let narrow_field = |(name, field): (String, Value)| {
        if columns.contains(&name.as_str()) {
            return Some((name, field));
        }
        let within = columns.iter().filter_map(|column| column.strip_prefix(&name)?.strip_prefix('.'));
        let within: Vec<_> = within.collect();
        (!within.is_empty()).then(|| (name, narrow(field, &within)))
    };
    match value {
        Value::Object(fields) => fields.into_iter().filter_map(narrow_field).collect::<Map<_, _>>().into(),
        Value::Array(items) => items.into_iter().map(|item| narrow(item, columns)).collect(),
        plain => plain,
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Page<T> {
    items: Vec<T>,
    page: usize,
    page_size: usize,
    page_count: usize,
    /// On this page.
    item_count: usize,
    filtered_count: usize,
    total_count: usize,
}

pub(crate) struct Listing {
    /// Its number and size.
    page: Option<(usize, usize)>,
    filter: Option<Regex>,
    /// JSON pointers, as is `sort`.
    name_fields: Vec<String>,
    sort: Option<String>,
    reverse: bool,
    columns: Columns,
}

impl Listing {
    pub fn new(query: &Query) -> Result<Self, Error> {
        let (number, size) = (query.number(PAGE)?, query.number(PAGE_SIZE)?.unwrap_or(DEFAULT_PAGE_SIZE));
        if number.is_some_and(|number| number == 0 || !(1..=LARGEST_PAGE_SIZE).contains(&size)) {
            let reason = format_args!("page counts from 1, and page_size is from 1 to {LARGEST_PAGE_SIZE}");
            return Err(Error::new(StatusCode::BAD_REQUEST, "invalid_pagination_parameters", reason));
        }
        let pointer = |field: &str| format!("/{}", field.trim().replace('.', "/"));
        let name_fields: Vec<_> =
            query.text(NAME_FIELDS).into_iter().flat_map(|fields| fields.split(',')).map(pointer).collect();
        if name_fields.len() > MOST_NAME_FIELDS {
            return Err(Error::bad_request(format_args!(
                "name_fields names more than {MOST_NAME_FIELDS} fields"
            )));
        }
        Ok(Self {
            name_fields,
            page: number.map(|number| (number as usize, size as usize)),
            filter: query.text(NAME).map(|name| filter(name, query.flag(USE_REGEX)?)).transpose()?,
            sort: query.text(SORT).map(pointer),
            reverse: query.flag(SORT_REVERSE)?,
            columns: Columns::new(query)?,
        })
    }

    fn passes(&self, item: &impl Listed) -> bool {
        let Some(filter) = &self.filter else { return true };
        let is_in_a_field = |json: Value| {
            self.name_fields.iter().filter_map(|field| json.pointer(field)).any(|it| holds_match(it, filter))
        };
        filter.is_match(item.name()) || (!self.name_fields.is_empty() && is_in_a_field(json!(item)))
    }

    /// `items` come in their usual order, which also breaks ties.
    pub fn render<T: Listed>(&self, items: &[T]) -> Result<Vec<u8>, Error> {
        let mut shown: Vec<_> =
            items.iter().filter(|&item| self.passes(item)).map(|item| self.columns.of(item)).collect();
        if let Some(field) = &self.sort {
            shown.sort_by_cached_key(|shown| SortKey::new(shown.item.part_with(field).pointer(field)));
        }
        if self.reverse {
            shown.reverse();
        }
        let Some((page, page_size)) = self.page else { return Ok(serde_json::to_vec(&shown)?) };
        let (filtered_count, page_count) = (shown.len(), shown.len().div_ceil(page_size));
        if page > page_count.max(1) {
            let reason = format_args!("there is no page {page}: {filtered_count} items fill {page_count}");
            return Err(Error::new(StatusCode::BAD_REQUEST, "page_out_of_range", reason));
        }
        let (total_count, skipped) = (items.len(), (page - 1) * page_size);
        let items: Vec<_> = shown.into_iter().skip(skipped).take(page_size).collect();
        let item_count = items.len();
        let page = Page { items, page, page_size, page_count, item_count, filtered_count, total_count };
        Ok(serde_json::to_vec(&page)?)
    }
}

fn holds_match(field: &Value, filter: &Regex) -> bool {
    match field {
        Value::String(text) => filter.is_match(text),
        Value::Number(number) => filter.is_match(&number.to_string()),
        Value::Array(items) => items.iter().any(|item| holds_match(item, filter)),
        _ => false,
    }
}

fn filter(name: &str, is_pattern: bool) -> Result<Regex, Error> {
    if name.len() > LONGEST_FILTER_BYTES {
        return Err(Error::bad_request(format_args!("name is longer than {LONGEST_FILTER_BYTES} bytes")));
    }
    RegexBuilder::new(&if is_pattern { name.into() } else { regex::escape(name) })
        .case_insensitive(true)
        .size_limit(LARGEST_COMPILED_FILTER_BYTES)
        .build()
        .map_err(|error| Error::bad_request(format_args!("name is not a usable pattern: {error}")))
}

#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Absent,
    Number(f64),
    Text(String),
}

impl SortKey {
    fn new(field: Option<&Value>) -> Self {
        match field {
            None | Some(Value::Null) => Self::Absent,
            Some(Value::String(text)) => Self::Text(text.clone()),
            Some(other) => other.as_f64().map_or_else(|| Self::Text(other.to_string()), Self::Number),
        }
    }
}

impl Eq for SortKey {}

#[expect(clippy::derive_ord_xor_partial_ord, reason = "JSON has no NaN, so the derived order is total")]
impl Ord for SortKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Listed for Value {
        fn name(&self) -> &str {
            self["name"].as_str().unwrap()
        }
    }

    fn list(query: &str) -> Result<Value, Error> {
        let items = [
            json!({"name": "a.b", "stats": {"in": 10, "out": 1}}),
            json!({"name": "AxB", "stats": {"in": 9, "out": 2}}),
            json!({"name": "c", "owner": {"name": "Ann"}, "tags": ["new", "red"]}),
        ];
        Ok(serde_json::from_slice(&Listing::new(&Query::parse(query))?.render(&items)?).unwrap())
    }

    #[test]
    fn the_filter_looks_in_other_fields_only_on_request() {
        assert_eq!(list("name=ann").unwrap(), json!([]));
        assert_eq!(
            list("name=ann&name_fields=stats,owner.name&columns=name").unwrap(),
            json!([{"name": "c"}])
        );
        assert_eq!(list("name=10&name_fields=stats.in&columns=name").unwrap(), json!([{"name": "a.b"}]));
        assert_eq!(list("name=red&name_fields=tags&columns=name").unwrap(), json!([{"name": "c"}]));
        assert!(list("name=ann&name_fields=a,b,c,d,e,f,g,h,i").is_err());
    }

    #[test]
    fn nested_fields_sort_as_numbers_and_need_not_be_shown() {
        let expected = json!([{"name": "c"}, {"name": "AxB", "stats": {"out": 2}}]);
        assert_eq!(
            list("sort=stats.in&columns=name,stats.out&page=1&page_size=2").unwrap()["items"],
            expected
        );
    }

    #[test]
    fn a_name_is_a_pattern_only_on_request() {
        assert_eq!(list("page=1&name=A.B").unwrap()["filtered_count"], 1);
        assert_eq!(list("page=1&name=A.B&use_regex=true").unwrap()["filtered_count"], 2);
    }

    #[test]
    fn bad_parameters_are_named() {
        for (query, cause) in [
            ("page=one", "page must be"),
            ("page=1&page_size=501", "page_size"),
            ("page=4294967295", "no page"),
            ("name=(&use_regex=true", "unclosed"),
            ("name=(a{999}){999}&use_regex=true", "size limit"),
        ] {
            assert!(list(query).unwrap_err().to_string().contains(cause), "{query}");
        }
    }
}
