//! The `[keys.NAME]` and `[jwt.NAME]` tables. No fault quotes a secret.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::{Host, Url};

use super::Versions;
use super::values::{self, name_fault};
use crate::api::access::{ApiKey, Audience, Credentials, Issuer, Jwks, SigningKey, SigningKeys};
use crate::brokers::Settings;

const MIN_KEY_BYTES: usize = 16;
/// The size of HS256's hash, as RFC 7518 requires.
const MIN_JWT_SECRET_BYTES: usize = 32;
const JWKS_REFRESH: Duration = Duration::from_secs(300);

pub(super) fn read(root: &mut Settings, versions: Versions<'_>) -> Credentials {
    let mut credentials = Credentials::default();
    for (name, mut table) in root.named_tables("keys") {
        let Some(key) = read_key(&name, &mut table) else { continue };
        let unchanged = versions.unchanged(|file| file.get("keys")?.get(&name), &[]);
        let kept = unchanged.and_then(|site| site.credentials.key_like(&key));
        if let Some(other) = credentials.add_key(kept.cloned().unwrap_or_else(|| Arc::new(key))) {
            table.fault("secret", format!("is also the secret of the key `{}`", other.name));
        }
    }
    for (name, mut table) in root.named_tables("jwt") {
        let Some(issuer) = read_issuer(&name, &mut table) else { continue };
        let unchanged = versions.unchanged(|file| file.get("jwt")?.get(&name), &[]);
        let kept = unchanged.and_then(|site| site.credentials.issuers().iter().find(|old| *old.name == *name));
        // The table may be the same while the file that `jwks_ca_file` names is not.
        let kept = kept.filter(|old| old.jwks().map(|it| it.authorities()) == issuer.jwks().map(|it| it.authorities()));
        credentials.add_issuer(kept.cloned().unwrap_or_else(|| Arc::new(issuer)));
    }
    credentials
}

fn read_key(name: &str, table: &mut Settings) -> Option<ApiKey> {
    name_fault(name).inspect(|fault| table.fault_at(&[], *fault));
    let secret = table.require("secret").and_then(|secret| long_enough(table, secret, MIN_KEY_BYTES));
    let (attributes, rate) = (table.get("attributes").unwrap_or_default(), values::rate(table));
    if !secret.as_ref()?.bytes().all(|byte| byte.is_ascii_graphic()) {
        table.fault("secret", "must be printable ASCII without spaces, to fit in a header");
    }
    Some(ApiKey::new(name, secret?, attributes, rate))
}

fn read_issuer(name: &str, table: &mut Settings) -> Option<Issuer> {
    name_fault(name).inspect(|fault| table.fault_at(&[], *fault));
    let (issuer, audience, rate) = (table.require("issuer"), table.require("audience"), values::rate(table));
    let claim = table.get("audience_claim").unwrap_or_else(|| "aud".to_owned());
    let keys = match (table.get("secret"), table.get::<String>("public_key"), table.get::<String>("jwks_url")) {
        (Some(secret), None, None) => {
            SigningKeys::fixed(SigningKey::from_secret(&long_enough(table, secret, MIN_JWT_SECRET_BYTES)?))
        }
        (None, Some(pem), None) => SigningKey::from_pem(&pem).map(SigningKeys::fixed).or_else(|| {
            table.fault(
                "public_key",
                "must be an RSA, EC or Ed25519 public key in PEM, such as \"${file./path}\" gives",
            );
            None
        })?,
        (None, None, Some(url)) => SigningKeys::Fetched(read_jwks(table, &url)?),
        _ => {
            table.fault_at(&[], "must have one of `secret`, `public_key` and `jwks_url`");
            return None;
        }
    };
    Some(Issuer::new(name, issuer?, Audience { claim, value: audience? }, keys, rate))
}

fn read_jwks(table: &mut Settings, url: &str) -> Option<Arc<Jwks>> {
    let refresh = values::milliseconds(table, "jwks_refresh_ms", 1000).unwrap_or(JWKS_REFRESH);
    let authorities = table.get::<PathBuf>("jwks_ca_file").map(|path| {
        let found: Vec<_> = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect).unwrap_or_default();
        if found.is_empty() {
            table.fault("jwks_ca_file", format!("{} cannot be read as PEM certificates", path.display()));
        }
        found
    });
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let url =
        Url::parse(url).ok().filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)));
    if url.is_none() {
        table.fault("jwks_url", "must be an https:// URL, or an http:// one on loopback");
    }
    Some(Jwks::new(url?.into(), authorities, refresh))
}

fn long_enough(table: &Settings, secret: toml::Value, min: usize) -> Option<String> {
    let secret = secret.as_str().filter(|secret| secret.len() >= min);
    if secret.is_none() {
        table.fault(
            "secret",
            format!("must be a string of at least {min} characters; `openssl rand -hex 32` makes one"),
        );
    }
    secret.map(str::to_owned)
}
