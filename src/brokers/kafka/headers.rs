//! A record's headers as Kafka stores them: a count, and then each name and value behind its length.

use protox::prost::encoding::decode_varint;

/// Names and values, in order, as slices of `block`. They end at the first that is cut short, which Kafka never stores.
#[inline]
pub fn decode(mut block: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    let count = length(&mut block).flatten().unwrap_or(0);
    (0..count).map_while(move |_| Some((field(&mut block)??, field(&mut block)?)))
}

/// The inner `None` is null.
#[inline(always)]
fn field<'a>(block: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match length(block)? {
        Some(length) => block.split_off(..length).map(Some),
        None => Some(None),
    }
}

/// A zigzag varint, of which the only negative one is -1, for null.
#[inline(always)]
fn length(block: &mut &[u8]) -> Option<Option<usize>> {
    match decode_varint(block).ok()? {
        1 => Some(None),
        zigzag if zigzag % 2 == 0 => usize::try_from(zigzag / 2).ok().map(Some),
        _ => None,
    }
}
