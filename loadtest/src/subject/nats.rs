//! A NATS server whose JetStream syncs every message before acknowledging it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::broker::{Broker, Kind};
use crate::check::PATIENCE;
use crate::http;
use crate::process::Child;

#[derive(Clone)]
pub struct Launch {
    pub binary: PathBuf,
    /// Where to make a store that lasts as long as the server.
    pub data_parent: PathBuf,
}

/// Is killed when dropped.
pub struct Nats {
    pub child: Child,
    pub broker: Broker,
    _folder: TempDir,
}

impl Nats {
    pub async fn start(launch: &Launch) -> Result<Self> {
        let free_port = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (address, monitor) = {
            let (first, second) = (free_port()?, free_port()?);
            (first.local_addr()?, second.local_addr()?)
        };
        let folder = TempDir::new_in(&launch.data_parent)?;
        let (config, log) = (folder.path().join("nats.conf"), folder.path().join("nats.log"));
        let settings = format!("listen: \"{address}\"\nhttp: \"{monitor}\"\njetstream {{ sync_interval: always }}\n");
        std::fs::write(&config, settings)?;
        let mut command = Command::new(&launch.binary);
        command.arg("--config").arg(config).arg("--store_dir").arg(folder.path()).stderr(std::fs::File::create(&log)?);
        let mut child = Child::spawn(&mut command, Signal::KILL).context("name a NATS server with --nats-server")?;
        let start = Instant::now();
        while http::get(monitor, "/healthz").await.is_err() {
            ensure!(
                child.ended()?.is_none() && start.elapsed() < PATIENCE,
                "the NATS server did not start (it must be 2.12 or later): {}",
                std::fs::read_to_string(&log)?.trim()
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let state: serde_json::Value = serde_json::from_str(&http::get(monitor, "/jsz").await?)?;
        ensure!(state["config"]["sync_always"] == true, "the NATS server does not say that it syncs every write");
        Ok(Self { child, broker: Broker { kind: Kind::JetStream, url: format!("nats://{address}") }, _folder: folder })
    }
}
