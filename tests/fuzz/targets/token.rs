//! A token is taken exactly if it follows layout 1, which this file spells out, and survives being written again.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sluicegate::brokers::{Cursor, Lane, Position};
use sluicegate::engine::token::{self, MAX_TOKEN_BYTES};

use super::Target;

pub const TARGET: Target = Target {
    name: "token",
    check,
    seeds: &[
        b"\x01\x02\x01\x06orders\x00\x2a\x00\x00\x00\x01\xac\x02\x00\x00",
        b"\x01\x02\x01\x01b\x07\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01\x02\x01\x02\xc3\xa9\x00\x00\x00\x00",
        b"AQIBBm9yZGVycwAqAAAAAawCAAA",
    ],
    words: &["\0", "\x01", "\x02", "\x7f", "a", "="],
};

/// The input is tried as a token, and as the bytes inside one.
fn check(input: &[u8]) -> bool {
    check_token(&String::from_utf8_lossy(input)) | check_token(&BASE64_URL_SAFE_NO_PAD.encode(input))
}

fn check_token(text: &str) -> bool {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok().filter(|_| text.len() <= MAX_TOKEN_BYTES);
    let position = token::decode(text).ok();
    assert_eq!(position, bytes.and_then(|bytes| read(&bytes)));
    let Some(position) = position else { return false };
    assert_eq!(token::decode(&token::encode(&position).unwrap()).unwrap(), position);
    true
}

fn read(mut bytes: &[u8]) -> Option<Position> {
    let rest = &mut bytes;
    rest.split_off_first().filter(|version| **version == 1)?;
    let (mut position, mut topic) = (Position::new(), None);
    for _ in 0..number(rest, 64)? {
        match rest.split_off_first()? {
            0 => {}
            1 => {
                let length = number(rest, 64)?;
                topic = Some(str::from_utf8(rest.split_off(..length as usize)?).ok()?);
            }
            _ => return None,
        }
        let lane = Lane { topic: topic?.into(), partition: number(rest, 32)? as u32 };
        position.insert(lane, Cursor([number(rest, 64)?, number(rest, 64)?, number(rest, 64)?]));
    }
    rest.is_empty().then_some(position)
}

/// Seven bits to a byte, the lowest first.
fn number(rest: &mut &[u8], bits: u32) -> Option<u64> {
    let mut number = 0_u128;
    for shift in (0..bits).step_by(7) {
        let byte = rest.split_off_first()?;
        number |= u128::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return (number >> bits == 0).then_some(number as u64);
        }
    }
    None
}
