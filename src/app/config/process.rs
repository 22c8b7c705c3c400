//! The settings of the process as a whole: listeners, threads and TLS.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use super::limits::FixedLimits;
use super::values::number;
use crate::app::cli::{Driver, Flags, MAX_SHARDS};
use crate::brokers::Settings;
use crate::http::TlsFiles;

const DEFAULT_PORT: u16 = 8080;

/// What a reload cannot change.
#[derive(Clone)]
pub struct Fixed {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub shards: usize,
    pub driver: Driver,
    pub data_dir: Option<PathBuf>,
    pub limits: FixedLimits,
}

impl Fixed {
    /// The keys of the file whose values differ.
    pub(super) fn differences(&self, other: &Self) -> Vec<String> {
        let keys = [
            ("listen", self.listen != other.listen),
            ("admin.listen", self.admin_listen != other.admin_listen),
            ("shards", self.shards != other.shards),
            ("driver", self.driver != other.driver),
            ("data_dir", self.data_dir != other.data_dir),
        ];
        let own = keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key.to_owned());
        own.chain(self.limits.differences(&other.limits).iter().map(|key| format!("limits.{key}"))).collect()
    }
}

pub(super) fn read(root: &mut Settings, admin: Option<&mut Settings>, flags: &Flags, limits: FixedLimits) -> Fixed {
    let (listen, shards) = (address(root), number(root, "shards", 1, MAX_SHARDS.into()));
    let (driver, data_dir) = (root.get("driver"), root.get("data_dir"));
    let admin_listen = admin.and_then(address);
    let flag = |name, text: &Option<String>| resolve(text.as_ref()?).map_err(|fault| root.fault(name, fault)).ok();
    Fixed {
        listen: flag("--listen", &flags.listen).or(listen).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()),
        admin_listen: flag("--admin-listen", &flags.admin_listen).or(admin_listen),
        shards: (flags.shards.map(usize::from).or(shards))
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
        driver: flags.driver.or(driver).unwrap_or_default(),
        data_dir: flags.data_dir.clone().or(data_dir),
        limits,
    }
}

pub(super) fn read_tls(root: &mut Settings) -> Option<Arc<rustls::ServerConfig>> {
    let mut table = root.table("tls")?;
    let (cert_file, key_file) = (table.require("cert_file"), table.require("key_file"));
    let client_ca_file: Option<PathBuf> = table.get("client_ca_file");
    let client_cert_optional = table.get("client_cert_optional").unwrap_or(false);
    if client_cert_optional && client_ca_file.is_none() {
        table.fault("client_cert_optional", "needs `client_ca_file`");
    }
    let files = TlsFiles { cert_file: cert_file?, key_file: key_file?, client_ca_file, client_cert_optional };
    files.server_config().map_err(|error| root.fault("tls", error.to_string())).ok()
}

fn address(table: &mut Settings) -> Option<SocketAddr> {
    resolve(&table.get::<String>("listen")?).map_err(|fault| table.fault("listen", fault)).ok()
}

/// IPv4 first, since clients that are given `localhost` all try that.
fn resolve(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("must be an address and a port, such as 127.0.0.1:8080 or [::]:8080, not `{text}`"))
}
