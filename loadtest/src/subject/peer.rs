//! Another server, known by its URL and process id.

use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use url::{Position, Url};

#[derive(Clone)]
pub struct Peer {
    pub name: String,
    pub pid: u32,
    /// The one topic that it is set up for. Otherwise each run has new ones.
    pub topic: Option<String>,
    pub url: Place,
    /// Where to publish, if that is not `url`.
    pub publish: Option<Place>,
}

#[derive(Clone)]
pub struct Place {
    pub address: SocketAddr,
    /// The path and query, in which `{topic}` stands for the topic.
    pub target: String,
}

impl FromStr for Peer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut name, mut pid, mut topic, mut url, mut publish) = ("peer", None, None, None, None);
        for field in text.split(',') {
            match field.trim().split_once('=') {
                Some(("name", value)) => name = value,
                Some(("pid", value)) => pid = Some(value.parse().context("`pid` is no process id")?),
                Some(("topic", value)) => topic = Some(value.to_owned()),
                Some(("url", value)) => url = Some(value.parse()?),
                Some(("publish", value)) => publish = Some(value.parse()?),
                _ => bail!("`{field}` is none of name=, url=, pid=, topic= and publish="),
            }
        }
        let (pid, url) = (pid.context("`pid` is missing")?, url.context("`url` is missing")?);
        Ok(Self { name: name.to_owned(), pid, topic, url, publish })
    }
}

impl FromStr for Place {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text)?;
        ensure!(url.scheme() == "http", "a peer's URL starts with http://");
        let address = url.socket_addrs(|| None)?.into_iter().next().context("the peer's host has no address")?;
        Ok(Self { address, target: url[Position::BeforePath..].replace("%7Btopic%7D", "{topic}") })
    }
}
