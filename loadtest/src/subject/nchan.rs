//! nginx with the Nchan module and one worker, as Debian packages them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Signal, getrlimit};
use tempfile::TempDir;

use super::peer::{Peer, Place};
use crate::check::PATIENCE;
use crate::http;
use crate::process::Child;

pub struct Nchan {
    _child: Child,
    _folder: TempDir,
}

impl Nchan {
    pub async fn start(port: u16) -> Result<(Self, Peer)> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr()?;
        let folder = TempDir::new()?;
        std::fs::write(folder.path().join("nginx.conf"), config(address))?;
        let mut command = Command::new("/usr/sbin/nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        // A killed master would leave its worker behind.
        let mut child = Child::spawn(&mut command, Signal::TERM).context("install nginx and libnginx-mod-nchan")?;
        let start = Instant::now();
        while http::get(address, "/ready").await.is_err() {
            ensure!(child.ended()?.is_none() && start.elapsed() < PATIENCE, "nginx did not start");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let place = |path: &str| Place { address, target: format!("/{path}?topic={{topic}}") };
        let (url, publish) = (place("subscribe"), Some(place("publish")));
        let peer = Peer { name: "nchan".to_owned(), pid: child.inner.id(), topic: None, url, publish };
        Ok((Self { _child: child, _folder: folder }, peer))
    }
}

fn config(address: SocketAddr) -> String {
    let connections = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(120_000);
    format!(
        "load_module /usr/lib/nginx/modules/ngx_nchan_module.so;
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections {connections}; }}
http {{
  access_log off;
  keepalive_requests 100000000;
  client_body_buffer_size 1m;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen {address} backlog=4096;
    location = /ready {{ return 204; }}
    location = /publish {{ nchan_publisher; nchan_channel_id $arg_topic; nchan_message_buffer_length 10000; }}
    location = /subscribe {{
      nchan_subscriber eventsource; nchan_channel_id $arg_topic; nchan_subscriber_first_message newest;
    }}
  }}
}}
"
    )
}
