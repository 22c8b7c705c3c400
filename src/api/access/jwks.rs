//! An issuer's published keys, kept fresh by a thread of their own so that no shard waits on the network.

use std::error::Error;
use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::RwLock;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::SigningKey;
use super::issuer::KeySet;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// However many unknown keys callers name, the issuer is asked no more often.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

pub struct Jwks {
    url: String,
    authorities: Option<Vec<CertificateDer<'static>>>,
    pub(super) refresh: Duration,
    /// The last good document, and its keys.
    current: RwLock<Option<(String, Arc<KeySet>)>>,
    attempts: watch::Sender<()>,
    wake: OnceLock<SyncSender<()>>,
}

impl Jwks {
    /// `authorities` are trusted in place of the system's.
    pub fn new(url: String, authorities: Option<Vec<CertificateDer<'static>>>, refresh: Duration) -> Arc<Self> {
        let (current, attempts, wake) = Default::default();
        Arc::new(Self { url, authorities, refresh, current, attempts, wake })
    }

    /// Starts fetching, unless it has started, until the last handle is dropped.
    pub fn start(self: &Arc<Self>, issuer: &str) -> io::Result<()> {
        let (wake, woken) = sync_channel(1);
        if self.wake.set(wake).is_ok() {
            let (jwks, issuer, agent) = (Arc::downgrade(self), issuer.to_owned(), self.agent());
            std::thread::Builder::new()
                .name("jwks".to_owned())
                .spawn(move || keep_fresh(&jwks, &issuer, &agent, &woken))?;
        }
        Ok(())
    }

    /// Resolves once an attempt to fetch has ended, well or not.
    pub async fn fetch_again(&self) {
        let mut attempts = self.attempts.subscribe();
        if let Some(wake) = self.wake.get() {
            // A full channel means that a fetch is due already.
            let _ = wake.try_send(());
            let _ = attempts.changed().await;
        }
    }

    pub fn authorities(&self) -> Option<&[CertificateDer<'static>]> {
        self.authorities.as_deref()
    }

    pub(super) fn keys(&self) -> Option<Arc<KeySet>> {
        self.current.read().as_ref().map(|(_, keys)| Arc::clone(keys))
    }

    fn fetch(&self, issuer: &str, agent: &ureq::Agent) -> Result<(), Box<dyn Error>> {
        #[derive(serde::Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let text = agent.get(&self.url).call()?.body_mut().with_config().limit(MAX_DOCUMENT_BYTES).read_to_string()?;
        if self.current.read().as_ref().is_none_or(|(known, _)| *known != text) {
            let document: Document = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
            let keys = document.keys.iter().filter_map(|entry| signing_key(issuer, entry)).collect();
            *self.current.write() = Some((text, Arc::new(keys)));
        }
        Ok(())
    }

    fn agent(&self) -> ureq::Agent {
        let authorities = self.authorities.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        let roots: Vec<_> = authorities.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let is_https = self.url.starts_with("https:");
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(FETCH_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).build())
            .https_only(is_https);
        // Plain HTTP is allowed only on loopback, and must stay there.
        if is_https { config } else { config.proxy(None).max_redirects(0) }.build().into()
    }
}

fn keep_fresh(jwks: &Weak<Jwks>, issuer: &str, agent: &ureq::Agent, woken: &Receiver<()>) {
    while let Some(jwks) = jwks.upgrade() {
        let pause = match jwks.fetch(issuer, agent) {
            Ok(()) => jwks.refresh,
            Err(error) => {
                tracing::warn!(jwt = issuer, error = error.to_string(), "cannot fetch the issuer's keys");
                PAUSE_AFTER_FAILURE.min(jwks.refresh)
            }
        };
        jwks.attempts.send_replace(());
        drop(jwks);
        std::thread::sleep(SHORTEST_PAUSE);
        if woken.recv_timeout(pause.saturating_sub(SHORTEST_PAUSE)) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

/// A set may hold keys for other purposes and of other kinds.
fn signing_key(issuer: &str, entry: &serde_json::Value) -> Option<Arc<SigningKey>> {
    let kid = entry["kid"].as_str();
    let skip = |reason: String| tracing::warn!(jwt = issuer, kid, reason, "a key of the issuer is skipped");
    SigningKey::from_jwk(entry).map(Arc::new).map_err(skip).ok()
}
