//! The destinations of the bindings that match alike, each with the number of bindings that lead to it.

use std::collections::BTreeMap;

use leveret_model::Destination;

use super::budget::OverLimit;
use super::search::Search;

/// A destination that is found is later sorted among the others.
const STEPS_EACH: usize = 4;

#[derive(Debug, Default)]
pub(super) enum Destinations {
    #[default]
    None,
    /// Most keys have one, and a map would take 200 bytes for it.
    One(Destination, u32),
    Many(BTreeMap<Destination, u32>),
}

impl Destinations {
    pub fn add(&mut self, destination: Destination) {
        match self {
            Self::None => *self = Self::One(destination, 1),
            Self::One(only, count) if *only == destination => *count += 1,
            Self::One(other, count) => *self = Self::Many([(*other, *count), (destination, 1)].into()),
            Self::Many(all) => *all.entry(destination).or_default() += 1,
        }
    }

    pub fn remove(&mut self, destination: Destination) {
        match self {
            Self::One(only, 1) if *only == destination => *self = Self::None,
            Self::One(only, count) if *only == destination => *count -= 1,
            Self::None | Self::One(..) => {}
            Self::Many(all) => {
                if let Some(count @ 2..) = all.remove(&destination) {
                    all.insert(destination, count - 1);
                }
                if let Some((&only, &count)) = all.first_key_value().filter(|_| all.len() == 1) {
                    *self = Self::One(only, count);
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    #[inline]
    pub fn add_to(&self, search: &mut Search) -> Result<(), OverLimit> {
        match self {
            Self::None => {}
            Self::One(only, _) => {
                search.budget.spend(STEPS_EACH)?;
                search.found.push(*only);
            }
            Self::Many(all) => {
                search.budget.spend(STEPS_EACH * all.len())?;
                all.keys().for_each(|&destination| search.found.push(destination));
            }
        }
        Ok(())
    }
}
