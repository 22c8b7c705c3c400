//! Positions as the opaque tokens that clients hold, and the order between positions.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::brokers::{BrokerError, Cursor, InvalidOption, Lane, Mark, Position, Start};

pub const MAX_TOKEN_BYTES: usize = 4096;

/// Clients keep tokens across upgrades, so a change of layout takes a new number.
const VERSION: u8 = 1;

/// A topic's name stands only at the first of its lanes.
type Layout<'a> = (u8, Vec<(Option<&'a str>, u32, [u64; 3])>);

pub fn encode(position: &Position) -> Result<String, InvalidOption> {
    let mut previous = None;
    let lanes = position.iter().map(|(lane, cursor)| {
        let topic = Some(&*lane.topic);
        (topic.filter(|_| std::mem::replace(&mut previous, topic) != topic), lane.partition, cursor.0)
    });
    let layout: Layout = (VERSION, lanes.collect());
    let token = URL_SAFE_NO_PAD.encode(postcard::to_stdvec(&layout).expect("writing to memory cannot fail"));
    if token.len() > MAX_TOKEN_BYTES {
        let lanes = position.len();
        let reason = format!(
            "needs a token for {lanes} partitions, which passes the limit of {MAX_TOKEN_BYTES} bytes; \
             read fewer topics on one stream, or use a group"
        );
        return Err(InvalidOption::new("positions", reason));
    }
    Ok(token)
}

pub fn decode(token: &str) -> Result<Position, InvalidOption> {
    parse(token).ok_or_else(|| InvalidOption::new("after", "is no position token; pass one back exactly as it came"))
}

fn parse(token: &str) -> Option<Position> {
    if token.len() > MAX_TOKEN_BYTES {
        return None;
    }
    let bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
    let ((VERSION, lanes), []) = postcard::take_from_bytes::<Layout>(&bytes).ok()? else {
        return None;
    };
    let mut current: Option<Arc<str>> = None;
    let lanes = lanes.into_iter().map(|(topic, partition, cursor)| {
        current = topic.map(Arc::from).or(current.take());
        Some((Lane { topic: current.clone()?, partition }, Cursor(cursor)))
    });
    lanes.collect()
}

/// A token that knows none of the lanes at which reading `began` would replay them all in silence.
pub(super) fn check_resumed(asked: &Start, began: Option<&Position>) -> Result<(), BrokerError> {
    match (asked, began) {
        (Start::After(token), Some(began))
            if !token.is_empty() && !began.is_empty() && !began.keys().any(|lane| token.contains_key(lane)) =>
        {
            Err(BrokerError::PositionExpired("the position token is for other topics".to_owned()))
        }
        _ => Ok(()),
    }
}

/// Moves the position on to the mark, and says whether that was a move. An event that is
/// delivered again never moves it back.
pub(super) fn advance(position: &mut Position, mark: &Mark) -> bool {
    match position.get_mut(&mark.lane) {
        Some(cursor) if *cursor >= mark.cursor => return false,
        Some(cursor) => *cursor = mark.cursor,
        None => drop(position.insert(mark.lane.clone(), mark.cursor)),
    }
    true
}

/// Whether `later` has read all that `earlier` has, on every lane.
pub(super) fn has_reached(later: &Position, earlier: &Position) -> bool {
    earlier.iter().all(|(lane, cursor)| later.get(lane).is_some_and(|reached| reached >= cursor))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn position(lanes: impl IntoIterator<Item = (String, u32, [u64; 3])>) -> Position {
        let lane =
            |(topic, partition, cursor): (String, _, _)| (Lane { topic: topic.into(), partition }, Cursor(cursor));
        lanes.into_iter().map(lane).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_token_gives_back_its_position(lanes in prop::collection::vec(("[aé/]{0,2}", 0..4u32, any::<[u64; 3]>()), 0..20)) {
            let position = position(lanes);
            prop_assert_eq!(decode(&encode(&position).unwrap()).unwrap(), position);
        }

        #[test]
        fn a_token_cut_short_is_refused(offsets in prop::collection::vec(any::<u64>(), 1..8), cut in any::<prop::sample::Index>()) {
            let lanes = offsets.iter().zip(0..).map(|(&offset, partition)| ("orders".to_owned(), partition, [offset, 0, 0]));
            let token = encode(&position(lanes)).unwrap();
            prop_assert!(decode(&token[..cut.index(token.len())]).is_err());
        }
    }

    #[test]
    fn tokens_of_the_first_layout_stay_readable() {
        let expected = position([("orders".to_owned(), 0, [42, 0, 0]), ("orders".to_owned(), 1, [300, 0, 0])]);
        assert_eq!(decode("AQIBBm9yZGVycwAqAAAAAawCAAA").unwrap(), expected);
    }

    #[test]
    fn too_many_partitions_are_an_error_that_says_so() {
        let lanes = |count| position((0..count).map(|partition| ("orders".to_owned(), partition, [1 << 30, 0, 0])));
        assert!(encode(&lanes(300)).is_ok());
        assert!(encode(&lanes(1000)).unwrap_err().to_string().contains("4096 bytes"));
    }
}
