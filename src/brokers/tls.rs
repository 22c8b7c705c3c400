//! The `tls` table of a connection.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::{BrokerError, Settings};

/// PEM files. They are read at each attempt to connect, so renewed ones are picked up.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Tls {
    /// TLS is on when the connection has a `tls` table or its URL's scheme asks for it.
    pub fn from_settings(connection: &mut Settings, scheme_asks: bool) -> Option<Self> {
        let Some(mut table) = connection.table("tls") else {
            return scheme_asks.then(Self::default);
        };
        let tls =
            Self { ca_file: table.get("ca_file"), cert_file: table.get("cert_file"), key_file: table.get("key_file") };
        if tls.cert_file.is_some() != tls.key_file.is_some() {
            connection.fault("tls", "needs `cert_file` and `key_file` together");
        } else if let Err(error) = tls.client_config() {
            connection.fault("tls", error.to_string());
        }
        Some(tls)
    }

    pub fn client_config(&self) -> Result<Arc<ClientConfig>, BrokerError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default versions")
            .with_root_certificates(roots);
        let config = match (&self.cert_file, &self.key_file) {
            (Some(cert_file), Some(key_file)) => {
                let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| unusable(key_file, error))?;
                builder
                    .with_client_auth_cert(certificates(cert_file)?, key)
                    .map_err(|error| unusable(key_file, error))?
            }
            _ => builder.with_no_client_auth(),
        };
        Ok(Arc::new(config))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, BrokerError> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unusable(path, error))?;
    if found.is_empty() {
        return Err(unusable(path, "it holds no PEM certificate"));
    }
    Ok(found)
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> BrokerError {
    BrokerError::Unavailable(format!("cannot use {}: {cause}", path.display()))
}
