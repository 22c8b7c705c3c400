//! A subject that speaks HTTP, while it runs.

use std::net::SocketAddr;

use anyhow::Result;

use super::gateway::Gateway;
use super::nchan::Nchan;
use super::peer::Peer;
use super::{Role, Subject};
use crate::broker::Broker;
use crate::process::Process;

pub struct Server {
    pub process: Process,
    pub broker: Broker,
    kind: Kind,
}

enum Kind {
    Gateway(Gateway),
    Peer { peer: Peer, _nchan: Option<Nchan> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Publish,
    Consume,
}

impl Server {
    /// A baseline has none.
    pub async fn start(subject: &Subject) -> Result<Option<Self>> {
        let (pid, kind) = match &subject.role {
            Role::Gateway(launch) => {
                let gateway = Gateway::start(launch, &subject.broker).await?;
                gateway.ready().await?;
                (gateway.child.inner.id(), Kind::Gateway(gateway))
            }
            Role::Peer(peer) => (peer.pid, Kind::Peer { peer: peer.clone(), _nchan: None }),
            Role::Nchan(port) => {
                let (nchan, peer) = Nchan::start(*port).await?;
                (peer.pid, Kind::Peer { peer, _nchan: Some(nchan) })
            }
            Role::Bare | Role::Kcat | Role::SimdJson => return Ok(None),
        };
        Ok(Some(Self { process: Process::with_children(pid)?, broker: subject.broker.clone(), kind }))
    }

    pub fn gateway(&self) -> Option<&Gateway> {
        match &self.kind {
            Kind::Gateway(gateway) => Some(gateway),
            Kind::Peer { .. } => None,
        }
    }

    /// The address and target of a call on `topic`. Only a gateway gets `options`, each of which starts with `&`.
    pub fn locate(&self, side: Side, topic: &str, options: &str) -> (SocketAddr, String) {
        match &self.kind {
            Kind::Gateway(gateway) => {
                (gateway.address, format!("/events?{}={topic}{options}", self.broker.topic_option()))
            }
            Kind::Peer { peer, .. } => {
                let place = peer.publish.as_ref().filter(|_| side == Side::Publish).unwrap_or(&peer.url);
                (place.address, place.target.replace("{topic}", topic))
            }
        }
    }
}
