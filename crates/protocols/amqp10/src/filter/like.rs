//! The patterns of `LIKE`, in which `%` is any text and `_` is any character. Matching never goes back in the text.

/// A part between two `%` that has a `_` is searched for with one bit for each of its characters.
const MAX_SEARCHED_CHARS: usize = u128::BITS as usize;

/// What lies between the `%`. `None` stands for a `_`.
type Part = Vec<Option<char>>;

#[derive(Debug)]
pub(super) struct Pattern {
    first: Part,
    middle: Vec<Search>,
    /// `None` if there is no `%`.
    last: Option<Part>,
}

impl Pattern {
    pub fn parse(pattern: &str, escape: Option<char>) -> Option<Self> {
        let (mut parts, mut chars) = (vec![Part::new()], pattern.chars());
        while let Some(next) = chars.next() {
            let wanted = match next {
                _ if Some(next) == escape => Some(chars.next()?),
                '%' => {
                    parts.push(Part::new());
                    continue;
                }
                '_' => None,
                _ => Some(next),
            };
            if wanted.is_some_and(|it| it.is_ascii_control()) {
                return None;
            }
            parts.last_mut()?.push(wanted);
        }
        let (first, last) = (parts.remove(0), parts.pop());
        let middle = parts.iter().filter(|part| !part.is_empty()).map(Search::new).collect::<Option<_>>()?;
        Some(Self { first, middle, last })
    }

    /// `None` if the text is not UTF-8.
    pub fn matches(&self, text: &[u8]) -> Option<bool> {
        let mut chars = str::from_utf8(text).ok()?.chars();
        let fits = |wanted: &Option<char>, found: Option<char>| {
            found.is_some() && (wanted.is_none() || *wanted == found)
        };
        if !self.first.iter().all(|wanted| fits(wanted, chars.next())) {
            return Some(false);
        }
        let Some(last) = &self.last else { return Some(chars.next().is_none()) };
        Some(
            last.iter().rev().all(|wanted| fits(wanted, chars.next_back()))
                && self
                    .middle
                    .iter()
                    .try_fold(chars.as_str(), |rest, search| search.after_first(rest))
                    .is_some(),
        )
    }
}

#[derive(Debug)]
enum Search {
    Text(String),
    /// The Shift-And algorithm. Each mask has a bit for the places in the part that a character may take.
    Masks {
        sorted: Vec<(char, u128)>,
        of_others: u128,
        last_place: u128,
    },
}

impl Search {
    fn new(part: &Part) -> Option<Self> {
        if let Some(text) = part.iter().copied().collect() {
            return Some(Self::Text(text));
        }
        if part.len() > MAX_SEARCHED_CHARS {
            return None;
        }
        let mask = |found: Option<char>| {
            let places = part.iter().enumerate().filter(|&(_, &wanted)| wanted.is_none() || wanted == found);
            places.map(|(place, _)| 1_u128 << place).sum()
        };
        let mut sorted: Vec<_> = part.iter().flatten().map(|&known| (known, mask(Some(known)))).collect();
        sorted.sort_unstable();
        sorted.dedup();
        Some(Self::Masks { sorted, of_others: mask(None), last_place: 1 << (part.len() - 1) })
    }

    /// What follows the first match.
    fn after_first<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Text(wanted) => text.split_once(wanted).map(|(_, rest)| rest),
            Self::Masks { sorted, of_others, last_place } => {
                let (mut chars, mut reached) = (text.chars(), 0);
                while reached & last_place == 0 {
                    let index = sorted.binary_search_by_key(&chars.next()?, |it| it.0);
                    reached = (reached << 1 | 1) & index.map_or(*of_others, |index| sorted[index].1);
                }
                Some(chars.as_str())
            }
        }
    }
}
