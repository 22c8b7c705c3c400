//! The URL and the keys of an MQTT connection.

use std::num::NonZeroU32;

use super::names;
use crate::brokers::{DefaultPorts, Endpoint, Settings, Tls};

const PORTS: DefaultPorts = DefaultPorts { plain: 1883, tls: 8883 };
/// The most that a packet's length field can say.
const LARGEST_PACKET: u32 = (1 << 28) - 1;

pub struct Config {
    pub endpoint: Endpoint,
    pub version: Version,
    /// For 3.1.1, in which a broker cannot state its limit and hangs up on whoever passes it.
    pub max_packet_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 3.1.1
    V3,
    V5,
}

impl Config {
    pub fn read(url: &str, settings: &mut Settings) -> Option<Self> {
        let tls = Tls::from_settings(settings, url.split_once("://")?.0.eq_ignore_ascii_case("mqtts"));
        let max_packet_bytes = settings.get("max_packet_bytes").map_or(u32::MAX, NonZeroU32::get).min(LARGEST_PACKET);
        let (endpoint, url) = Endpoint::from_settings(url, tls, PORTS, settings)?;
        let version = match (url.path(), url.query()) {
            ("" | "/", None | Some("version=5")) => Version::V5,
            ("" | "/", Some("version=3" | "version=3.1.1")) => Version::V3,
            _ => {
                settings.fault("url", "can have only `?version=3` or `?version=5` after the port");
                return None;
            }
        };
        if [&endpoint.username, &endpoint.password].into_iter().flatten().any(|text| text.len() > names::MAX_BYTES) {
            settings.fault("url", "has a user or password longer than the 65,535 bytes that MQTT allows");
            return None;
        }
        Some(Self { endpoint, version, max_packet_bytes })
    }
}
