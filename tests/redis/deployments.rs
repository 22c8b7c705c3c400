//! Replicas, Sentinels and clusters of a test's own.
//!
//! They keep Redis's long timeouts, so that a busy machine causes no failover. A test that wants one shortens them.

use std::ops::Deref;

use testkit::redis::{Member, RedisCli, form_cluster, move_slot};
use testkit::{Server, eventually, required_env};

pub const PASSWORD: &str = "hunter2";

/// With `Secure`, everything has a password and all links between servers are TLS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Security {
    Open,
    Secure,
}

pub struct Node {
    pub server: Server,
    member: Member,
}

pub struct SentinelSet {
    /// The first is the primary to begin with.
    pub nodes: Vec<Node>,
    pub sentinels: Vec<Node>,
}

pub struct Cluster {
    /// The primaries, which share the slots in their order, and then the replicas.
    pub nodes: Vec<Node>,
}

impl Security {
    /// For a connection's table.
    pub fn settings(self) -> String {
        let dir = required_env("TEST_REDIS_CERTIFICATES");
        let tls = format!("ca_file = '{dir}/ca.pem', cert_file = '{dir}/client.pem', key_file = '{dir}/client.key'");
        if self == Self::Secure { format!("password = '{PASSWORD}'\ntls = {{ {tls} }}\n") } else { String::new() }
    }
}

impl Node {
    fn start(security: Security, is_sentinel: bool, config: &str) -> Self {
        let (mut config, mut login) = (config.to_owned(), String::new());
        if security == Security::Secure {
            config += &format!("\nrequirepass {PASSWORD}\nmasterauth {PASSWORD}\ntls-replication yes\ntls-cluster yes");
            login = format!("default:{PASSWORD}@");
        }
        let settings = [
            ("TEST_REDIS_SETTING", &*format!("repl-diskless-sync-delay 0\n{config}")),
            ("TEST_REDIS_SENTINEL", &*is_sentinel.to_string()),
            ("TEST_REDIS_TLS_DIR", &*required_env("TEST_REDIS_CERTIFICATES")),
        ];
        let server = Server::start_with("redis", &settings);
        let cli = RedisCli { url: format!("redis://{login}127.0.0.1:{}", server.port()) };
        let port = server.port() + u16::from(security == Security::Secure);
        Self { member: Member { cli, port, bus_port: server.port() + 2 }, server }
    }

    fn replicate(&self, primary: &Self) {
        self.order(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        self.wait_in_sync();
    }
}

impl Deref for Node {
    type Target = Member;

    fn deref(&self) -> &Member {
        &self.member
    }
}

impl SentinelSet {
    /// A primary named `main`, one replica, and Sentinels of which a majority must agree.
    pub fn start(sentinels: usize, security: Security) -> Self {
        let nodes = Vec::from_iter((0..2).map(|_| Node::start(security, false, "")));
        nodes[1].replicate(&nodes[0]);
        let mut config = format!("sentinel monitor main 127.0.0.1 {} {}", nodes[0].port, sentinels / 2 + 1);
        if security == Security::Secure {
            config += &format!("\nsentinel auth-pass main {PASSWORD}");
        }
        let set = Self { nodes, sentinels: (0..sentinels).map(|_| Node::start(security, true, &config)).collect() };
        for sentinel in &set.sentinels {
            eventually("a Sentinel knows all the others", || {
                sentinel.cli.text("INFO sentinel").contains(&format!("slaves=1,sentinels={sentinels}"))
            });
        }
        set
    }

    /// It is the last of the nodes.
    pub fn add_replica(&mut self, config: &str) {
        let replica = Node::start(Security::Open, false, config);
        replica.replicate(&self.nodes[0]);
        self.nodes.push(replica);
    }

    /// As an operator does, through one Sentinel.
    pub fn fail_over(&self) {
        eventually("a failover begins", || self.sentinels[0].cli.text("SENTINEL FAILOVER main").trim() == "OK");
        eventually("the replica is promoted", || self.nodes[1].is_primary());
    }
}

impl Cluster {
    /// The first `replicas` primaries have a replica each.
    pub fn start(primaries: usize, replicas: usize, security: Security) -> Self {
        let nodes =
            Vec::from_iter((0..primaries + replicas).map(|_| Node::start(security, false, "cluster-enabled yes")));
        form_cluster(&members(&nodes), primaries);
        Self { nodes }
    }

    /// A name that starts with `prefix`, in a slot that the node has.
    pub fn key_on(&self, node: usize, prefix: &str) -> String {
        let is_there = |key: &String| self.nodes[node].cli.text(&format!("EXISTS {key}")).trim() == "0";
        (0..).map(|number| format!("{prefix}{number}")).find(is_there).expect("a name")
    }

    pub fn migrate(&self, key: &str, from: usize, to: usize, between: impl Fn()) {
        move_slot(&members(&self.nodes), key, from, to, between);
    }
}

fn members(nodes: &[Node]) -> Vec<Member> {
    nodes.iter().map(|node| node.member.clone()).collect()
}

pub fn url(scheme: &str, nodes: &[Node]) -> String {
    format!("{scheme}://{}", Vec::from_iter(nodes.iter().map(|node| format!("127.0.0.1:{}", node.port))).join(","))
}
