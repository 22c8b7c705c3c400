//! In a broker's ordinary life, a stream has every event or says that it has not.

mod bad_events;
mod groups;
mod holes;
mod reading;
mod short_calls;
mod tokens;
mod unfit;

use crate::case::Case;

pub fn cases() -> Vec<Case> {
    let rules = [short_calls::cases, groups::cases, tokens::cases, holes::cases, bad_events::cases, unfit::cases];
    rules.into_iter().flat_map(|cases| cases()).map(Case::once).collect()
}
