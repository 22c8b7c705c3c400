//! JSON Web Tokens: who signs them, and what a valid one says.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::Jwks;
use super::rate::Rate;
use crate::api::ApiError;

/// How far an issuer's clock may run ahead of ours. Expiry has no such allowance.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 60;

/// One `[jwt.NAME]` table.
pub struct Issuer {
    pub name: Arc<str>,
    pub(super) issuer: String,
    pub(super) requests_per_second: Option<u32>,
    audience: String,
    keys: SigningKeys,
    rates: Mutex<HashMap<Arc<str>, Arc<Rate>>>,
}

pub enum SigningKeys {
    Fixed(Arc<KeySet>),
    Fetched(Arc<Jwks>),
}

pub(super) type KeySet = Vec<SigningKey>;

pub struct SigningKey {
    pub id: Option<String>,
    /// The one algorithm that the key is for, if it says.
    pub algorithm: Option<Algorithm>,
    pub key: DecodingKey,
}

/// A token whose signature, issuer, audience and times were found good.
pub struct Token {
    pub(super) issuer: Arc<Issuer>,
    pub(super) subject: Arc<str>,
    pub(super) expiry: SystemTime,
    pub(super) rate: Arc<Rate>,
    claims: Map<String, Value>,
    /// Gone once the issuer's keys have changed.
    verified_by: Weak<KeySet>,
}

impl SigningKeys {
    pub fn secret(secret: &str) -> Self {
        Self::fixed(DecodingKey::from_secret(secret.as_bytes()))
    }

    /// An RSA, EC or Ed25519 public key.
    pub fn public_key(pem: &str) -> Option<Self> {
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let pem = pem.contains("PUBLIC KEY-----").then_some(pem.as_bytes())?;
        readers.iter().find_map(|read| read(pem).ok()).map(Self::fixed)
    }

    fn fixed(key: DecodingKey) -> Self {
        Self::Fixed(Arc::new(vec![SigningKey { id: None, algorithm: None, key }]))
    }
}

impl Issuer {
    pub fn new(name: &str, issuer: String, audience: String, keys: SigningKeys, rate: Option<u32>) -> Self {
        Self { name: name.into(), issuer, requests_per_second: rate, audience, keys, rates: Mutex::default() }
    }

    pub fn jwks(&self) -> Option<&Arc<Jwks>> {
        let SigningKeys::Fetched(jwks) = &self.keys else { return None };
        Some(jwks)
    }

    /// The key set to fetch again before this token is judged, since it names a key that is not known yet.
    pub fn stale_for(&self, token: &str) -> Option<&Arc<Jwks>> {
        let (jwks, header) = (self.jwks()?, jsonwebtoken::decode_header(token).ok()?);
        jwks.keys().is_none_or(|keys| !keys.iter().any(|key| key.suits(&header))).then_some(jwks)
    }

    pub(super) fn verify(self: &Arc<Self>, text: &str) -> Result<Token, ApiError> {
        let keys = match &self.keys {
            SigningKeys::Fixed(keys) => Arc::clone(keys),
            SigningKeys::Fetched(jwks) => jwks.keys().ok_or_else(|| {
                ApiError::unavailable("the keys of the token's issuer could not be fetched; try again shortly")
            })?,
        };
        let claims = self.claims(text, &keys)?;
        let seconds = claims.get("exp").and_then(Value::as_f64).ok_or_else(|| refused("has no `exp`"))?;
        let lifetime = Duration::from_secs_f64(seconds.clamp(0.0, 1e12));
        let expiry = SystemTime::UNIX_EPOCH + lifetime;
        if expiry <= SystemTime::now() {
            return Err(refused("has expired"));
        }
        // Without a subject, only the very same token is the same caller.
        let subject: Arc<str> = match claims.get("sub") {
            Some(Value::String(name)) => name.as_str().into(),
            Some(Value::Number(id)) => id.to_string().into(),
            _ => text.into(),
        };
        let (issuer, rate) = (Arc::clone(self), self.rate_of(&subject));
        Ok(Token { issuer, subject, expiry, rate, claims, verified_by: Arc::downgrade(&keys) })
    }

    fn claims(&self, text: &str, keys: &KeySet) -> Result<Map<String, Value>, ApiError> {
        let header = jsonwebtoken::decode_header(text).map_err(|_| refused("is malformed, or is not signed"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["iss", "aud"]);
        validation.validate_exp = false;
        validation.validate_nbf = true;
        validation.leeway = NOT_BEFORE_LEEWAY_SECONDS;
        for key in keys.iter().filter(|key| key.suits(&header)) {
            match jsonwebtoken::decode(text, &key.key, &validation).map_err(|error| error.into_kind()) {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::InvalidSignature) => {}
                Err(ErrorKind::InvalidAudience) => return Err(refused("is for another audience")),
                Err(ErrorKind::ImmatureSignature) => return Err(refused("is not valid yet")),
                Err(ErrorKind::MissingRequiredClaim(claim)) => return Err(refused(&format!("has no `{claim}`"))),
                Err(_) => return Err(refused("is malformed")),
            }
        }
        Err(refused("is not signed by a key of its issuer"))
    }

    fn rate_of(&self, subject: &Arc<str>) -> Arc<Rate> {
        let mut rates = self.rates.lock();
        if rates.len() == rates.capacity() {
            rates.retain(|_, rate| Arc::strong_count(rate) > 1 || !rate.is_paid_off());
            // Room for as many again, so that sweeps stay rare.
            let kept = rates.len();
            rates.reserve(kept);
        }
        Arc::clone(rates.entry(Arc::clone(subject)).or_default())
    }
}

impl SigningKey {
    /// The key decides the kind of algorithm, or a public key could be passed off as a shared secret.
    fn suits(&self, header: &Header) -> bool {
        self.key.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg)
            && (self.id.is_none() || header.kid.is_none() || self.id == header.kid)
    }
}

impl Token {
    /// A claim by its whole name, or else by a path with dots, as `realm_access.roles`.
    pub(super) fn claim(&self, name: &str) -> Option<&Value> {
        self.claims.get(name).or_else(|| {
            let (first, rest) = name.split_once('.')?;
            rest.split('.').try_fold(self.claims.get(first)?, |value, name| value.get(name))
        })
    }

    /// Whether a claim is this value or lists it. `scope` and `scp` list theirs with spaces.
    pub(super) fn has(&self, name: &str, wanted: &str) -> bool {
        let is_wanted = |value: &Value| match value {
            Value::String(list) if matches!(name, "scope" | "scp") => list.split(' ').any(|item| item == wanted),
            Value::String(text) => text == wanted,
            Value::Bool(_) | Value::Number(_) => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *value),
            _ => false,
        };
        match self.claim(name) {
            Some(Value::Array(items)) => items.iter().any(is_wanted),
            claim => claim.is_some_and(is_wanted),
        }
    }

    pub(super) fn still_holds(&self) -> bool {
        self.verified_by.strong_count() > 0 && SystemTime::now() < self.expiry
    }
}

/// The `iss` of a token that nobody has verified, good only for choosing who will.
pub(super) fn claimed_issuer(token: &str) -> Option<String> {
    #[derive(Clone, serde::Deserialize)]
    struct Claims {
        iss: String,
    }
    jsonwebtoken::dangerous::insecure_decode::<Claims>(token).ok().map(|token| token.claims.iss)
}

fn refused(reason: &str) -> ApiError {
    ApiError::unauthorized(format!("the token {reason}"))
}
