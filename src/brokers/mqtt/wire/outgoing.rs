//! The packets that the gateway sends. Each is made in its version 5 form, and loses here what 3.1.1 lacks.

use bytes::BytesMut;
use rumqttc::mqttbytes::v4;
use rumqttc::v5::mqttbytes::{QoS, v5};

use crate::brokers::Options;
use crate::brokers::mqtt::config::Version;

/// The `qos` option.
pub fn qos(options: &Options) -> QoS {
    match options.integer("qos") {
        Some(0) => QoS::AtMostOnce,
        Some(2) => QoS::ExactlyOnce,
        _ => QoS::AtLeastOnce,
    }
}

/// The packet is larger than the broker takes, and nothing of it was written.
pub struct TooLarge {
    pub size: usize,
    pub limit: u32,
}

pub fn write(packet: v5::Packet, version: Version, limit: u32, output: &mut BytesMut) -> Result<(), TooLarge> {
    let fits = |size| if size <= limit as usize { Ok(()) } else { Err(TooLarge { size, limit }) };
    let written = match version {
        Version::V5 => fits(packet.size()).map(|()| packet.write(output, None).is_ok())?,
        Version::V3 => {
            let packet = downgrade(packet);
            fits(packet.size()).map(|()| packet.write(output, usize::MAX).is_ok())?
        }
    };
    assert!(written, "only a packet id of 0 or a size past any limit cannot be written");
    Ok(())
}

fn downgrade(packet: v5::Packet) -> v4::Packet {
    let old_qos = |qos| match qos {
        QoS::AtMostOnce => rumqttc::QoS::AtMostOnce,
        QoS::AtLeastOnce => rumqttc::QoS::AtLeastOnce,
        QoS::ExactlyOnce => rumqttc::QoS::ExactlyOnce,
    };
    match packet {
        v5::Packet::Connect(connect, _, login) => v4::Packet::Connect(v4::Connect {
            keep_alive: connect.keep_alive,
            // A kept session of this version never expires, so a crash would leave it on the broker for good.
            clean_session: true,
            login: login.map(|login| v4::Login::new(login.username, login.password)),
            ..v4::Connect::new(connect.client_id)
        }),
        v5::Packet::Publish(publish) => v4::Packet::Publish(v4::Publish {
            dup: publish.dup,
            qos: old_qos(publish.qos),
            retain: publish.retain,
            topic: String::from_utf8_lossy(&publish.topic).into_owned(),
            pkid: publish.pkid,
            payload: publish.payload,
        }),
        v5::Packet::Subscribe(v5::Subscribe { pkid, filters, .. }) => {
            let filters = filters.into_iter().map(|filter| v4::SubscribeFilter::new(filter.path, old_qos(filter.qos)));
            v4::Packet::Subscribe(v4::Subscribe { pkid, filters: filters.collect() })
        }
        v5::Packet::Unsubscribe(v5::Unsubscribe { pkid, filters, .. }) => {
            v4::Packet::Unsubscribe(v4::Unsubscribe { pkid, topics: filters })
        }
        v5::Packet::PubAck(ack) => v4::Packet::PubAck(v4::PubAck::new(ack.pkid)),
        v5::Packet::PubRec(ack) => v4::Packet::PubRec(v4::PubRec::new(ack.pkid)),
        v5::Packet::PubRel(ack) => v4::Packet::PubRel(v4::PubRel::new(ack.pkid)),
        v5::Packet::PubComp(ack) => v4::Packet::PubComp(v4::PubComp::new(ack.pkid)),
        v5::Packet::PingReq(_) => v4::Packet::PingReq,
        v5::Packet::Disconnect(_) => v4::Packet::Disconnect,
        other => unreachable!("the gateway never sends {other:?}"),
    }
}
