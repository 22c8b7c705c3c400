//! The packets that a broker sends, in one form for both versions.
//!
//! rumqttc's reader fails on reason codes that real brokers give, such as Mosquitto's 0x95 in a
//! PUBACK, and misplaces the payload of a message with several subscription identifiers.

use std::fmt;

use bytes::{Buf, Bytes, BytesMut};
use rumqttc::v5::mqttbytes::v5::ConnAckProperties;
use smallvec::SmallVec;

use crate::brokers::mqtt::config::Version;

#[expect(clippy::large_enum_variant, reason = "it is never stored, and a box would cost each message an allocation")]
pub enum Incoming {
    ConnAck {
        session_present: bool,
        reason: Reason,
        properties: Option<Box<ConnAckProperties>>,
    },
    Publish(Publish),
    PubAck(u16, Reason),
    PubRec(u16, Reason),
    PubRel(u16),
    PubComp(u16, Reason),
    /// Both for a request with one filter.
    SubAck(u16, Reason),
    UnsubAck(u16, Reason),
    PingResp,
    Disconnect(Reason),
}

/// Every `Bytes` is a slice of `body`.
#[derive(Default)]
pub struct Publish {
    pub body: Bytes,
    pub id: u16,
    pub qos: u8,
    pub dup: bool,
    /// The broker had kept it, and sends it because the subscription is new.
    pub is_retained: bool,
    pub topic: Bytes,
    pub payload: Bytes,
    pub content_type: Option<Bytes>,
    pub response_topic: Option<Bytes>,
    pub correlation_data: Option<Bytes>,
    pub user_properties: Vec<(Bytes, Bytes)>,
    pub subscriptions: SmallVec<[usize; 2]>,
}

/// A reason code of version 5.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

impl Incoming {
    /// Takes the next packet off `input`, once all of it is there.
    pub fn read(input: &mut BytesMut, version: Version) -> Result<Option<Self>, Malformed> {
        let header = match rumqttc::check(input.iter(), usize::MAX) {
            Ok(header) => header,
            Err(rumqttc::Error::InsufficientBytes(_)) => return Ok(None),
            Err(_) => return Err(Malformed),
        };
        Self::parse(input.split_to(header.frame_length()).freeze(), version).map(Some).ok_or(Malformed)
    }

    fn parse(mut body: Bytes, version: Version) -> Option<Self> {
        let first = body.try_get_u8().ok()?;
        variable_integer(&mut body)?;
        let id = body.first_chunk().copied().map(u16::from_be_bytes);
        // A reason that is left out is success.
        let reason_at = |index: usize| Reason(body.get(index).copied().unwrap_or(0));
        Some(match first >> 4 {
            2 => Self::parse_connack(body, version)?,
            3 => Self::Publish(Publish::parse(first, body, version)?),
            4 => Self::PubAck(id?, reason_at(2)),
            5 => Self::PubRec(id?, reason_at(2)),
            6 => Self::PubRel(id?),
            7 => Self::PubComp(id?, reason_at(2)),
            9 => Self::SubAck(id?, Reason(*body.last()?)),
            11 if version == Version::V3 => Self::UnsubAck(id?, Reason(0)),
            11 => Self::UnsubAck(id?, Reason(*body.last()?)),
            13 => Self::PingResp,
            14 => Self::Disconnect(reason_at(0)),
            _ => return None,
        })
    }

    fn parse_connack(mut body: Bytes, version: Version) -> Option<Self> {
        let session_present = body.try_get_u8().ok()? & 1 == 1;
        // A broker that has only 3.1.1 answers a client of version 5 in these codes too.
        let reason = Reason(match body.try_get_u8().ok()? {
            1 => 0x84,
            2 => 0x85,
            3 => 0x88,
            4 => 0x86,
            5 => 0x87,
            code => code,
        });
        let has_properties = version == Version::V5 && !reason.is_failure();
        let properties = if has_properties { ConnAckProperties::read(&mut body).ok()? } else { None };
        Some(Self::ConnAck { session_present, reason, properties: properties.map(Box::new) })
    }
}

impl Publish {
    fn parse(first: u8, mut rest: Bytes, version: Version) -> Option<Self> {
        let (dup, qos, is_retained) = (first & 8 != 0, first >> 1 & 3, first & 1 != 0);
        let mut publish = Self { body: rest.clone(), qos, dup, is_retained, ..Self::default() };
        publish.topic = prefixed(&mut rest)?;
        publish.id = match publish.qos {
            0 => 0,
            1 | 2 => rest.try_get_u16().ok()?,
            _ => return None,
        };
        let length = if version == Version::V5 { variable_integer(&mut rest)? } else { 0 };
        let mut properties = take(&mut rest, length)?;
        while let Ok(property) = properties.try_get_u8() {
            match property {
                // The payload format and the time left before expiry.
                0x01 => drop(take(&mut properties, 1)?),
                0x02 => drop(take(&mut properties, 4)?),
                0x03 => publish.content_type = Some(prefixed(&mut properties)?),
                0x08 => publish.response_topic = Some(prefixed(&mut properties)?),
                0x09 => publish.correlation_data = Some(prefixed(&mut properties)?),
                0x0B => publish.subscriptions.push(variable_integer(&mut properties)?),
                0x26 => publish.user_properties.push((prefixed(&mut properties)?, prefixed(&mut properties)?)),
                _ => return None,
            }
        }
        publish.payload = rest;
        Some(publish)
    }
}

impl Reason {
    pub const GRANTED_QOS_0: Self = Self(0);
    pub const CLIENT_ID_INVALID: Self = Self(0x85);
    pub const TOPIC_NAME_INVALID: Self = Self(0x90);
    pub const PACKET_TOO_LARGE: Self = Self(0x95);
    pub const PAYLOAD_FORMAT_INVALID: Self = Self(0x99);

    pub fn is_failure(self) -> bool {
        self.0 >= 0x80
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match self.0 {
            0x81 => "malformed packet",
            0x82 => "protocol error",
            0x84 => "unsupported protocol version",
            0x85 => "client id not valid",
            0x86 => "bad user name or password",
            0x87 => "not authorized",
            0x88 => "server unavailable",
            0x89 => "server busy",
            0x8A => "banned",
            0x8B => "server shutting down",
            0x8D => "keep-alive timeout",
            0x8E => "session taken over",
            0x8F => "topic filter invalid",
            0x90 => "topic name invalid",
            0x93 => "receive maximum exceeded",
            0x95 => "packet too large",
            0x96 | 0x9F => "rate exceeded",
            0x97 => "quota exceeded",
            0x98 => "administrative action",
            0x99 => "payload format invalid",
            0x9A => "retain not supported",
            0x9B => "QoS not supported",
            0x9E => "shared subscriptions not supported",
            0xA2 => "wildcard subscriptions not supported",
            _ => "no cause given",
        };
        write!(formatter, "{meaning} (reason code {:#04x})", self.0)
    }
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

fn prefixed(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u16().ok()?;
    take(bytes, length.into())
}

fn variable_integer(bytes: &mut Bytes) -> Option<usize> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = bytes.try_get_u8().ok()?;
        value |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rumqttc::v5::mqttbytes::{QoS, v5};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_message_that_rumqttc_writes_is_read_back_wherever_the_socket_splits_it(
            payload in prop::collection::vec(any::<u8>(), 0..300),
            user_properties in prop::collection::vec(("\\PC{0,9}", "\\PC{0,60}"), 0..4),
            subscription_identifiers in prop::collection::vec(1..20_000_usize, 0..6),
            split in any::<prop::sample::Index>(),
        ) {
            let properties = v5::PublishProperties {
                message_expiry_interval: Some(9),
                user_properties: user_properties.clone(),
                subscription_identifiers: subscription_identifiers.clone(),
                ..Default::default()
            };
            let mut input = BytesMut::new();
            let sent = v5::Publish::new("a/é", QoS::AtLeastOnce, payload.clone(), Some(properties));
            v5::Publish { pkid: 7, ..sent }.write(&mut input).unwrap();
            let rest = input.split_off(split.index(input.len()));
            prop_assert!(matches!(Incoming::read(&mut input, Version::V5), Ok(None)));
            input.unsplit(rest);
            let Ok(Some(Incoming::Publish(read))) = Incoming::read(&mut input, Version::V5) else { panic!() };
            let expected: Vec<(Bytes, Bytes)> = user_properties.into_iter().map(|(n, v)| (n.into(), v.into())).collect();
            prop_assert_eq!((read.id, &read.topic[..], &read.payload[..]), (7, "a/é".as_bytes(), &payload[..]));
            prop_assert_eq!((read.user_properties, read.subscriptions.to_vec()), (expected, subscription_identifiers));
        }

        #[test]
        fn a_whole_packet_of_any_content_is_taken_off_the_input(
            first in any::<u8>(),
            body in prop::collection::vec(0..40_u8, 0..24),
        ) {
            for version in [Version::V3, Version::V5] {
                let mut input = BytesMut::from_iter([first, body.len() as u8].iter().chain(&body));
                prop_assert!(!matches!(Incoming::read(&mut input, version), Ok(None)));
                prop_assert!(input.is_empty());
            }
        }
    }
}
