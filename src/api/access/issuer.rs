//! Who signs tokens, and what makes one valid.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::Value;

use super::jwt::{Claims, Jwt, refused};
use super::rate::Rate;
use super::{Jwks, SigningKey};
use crate::api::ApiError;

/// How far an issuer's clock may run ahead of ours. Expiry has no such allowance.
const NOT_BEFORE_LEEWAY: Duration = Duration::from_secs(60);

/// One `[jwt.NAME]` table.
pub struct Issuer {
    pub name: Arc<str>,
    /// What `iss` must be.
    pub(super) issuer: Arc<str>,
    pub(super) requests_per_second: Option<u32>,
    audience: Audience,
    keys: SigningKeys,
    rates: Mutex<HashMap<Arc<str>, Arc<Rate>>>,
}

/// The claim that says whom a token is for, and what it must be or list.
pub struct Audience {
    pub claim: String,
    pub value: String,
}

pub enum SigningKeys {
    Fixed(Arc<KeySet>),
    Fetched(Arc<Jwks>),
}

pub(super) type KeySet = Vec<Arc<SigningKey>>;

/// A token whose signature, issuer, audience and times one table found good.
pub struct Token {
    pub(super) issuer: Arc<Issuer>,
    pub(super) subject: Arc<str>,
    pub(super) expiry: SystemTime,
    pub(super) rate: Arc<Rate>,
    pub(super) claims: Claims,
    signed_by: Arc<SigningKey>,
}

/// What one table made of a token.
pub(super) struct Verdict {
    pub issuer: Arc<Issuer>,
    pub is_audience: bool,
    pub outcome: Result<Arc<Token>, ApiError>,
    /// Gone once the issuer's keys have changed. `None` if it had none yet.
    keys: Option<Weak<KeySet>>,
}

impl SigningKeys {
    pub fn fixed(key: SigningKey) -> Self {
        Self::Fixed(Arc::new(vec![Arc::new(key)]))
    }

    fn current(&self) -> Option<Arc<KeySet>> {
        match self {
            Self::Fixed(keys) => Some(Arc::clone(keys)),
            Self::Fetched(jwks) => jwks.keys(),
        }
    }
}

impl Issuer {
    pub fn new(name: &str, issuer: String, audience: Audience, keys: SigningKeys, rate: Option<u32>) -> Self {
        let (name, issuer) = (name.into(), issuer.into());
        Self { name, issuer, requests_per_second: rate, audience, keys, rates: Mutex::default() }
    }

    pub fn jwks(&self) -> Option<&Arc<Jwks>> {
        let SigningKeys::Fetched(jwks) = &self.keys else { return None };
        Some(jwks)
    }

    /// The key set to fetch again before this token is judged, since it names a key that is not known yet.
    pub(super) fn stale_for(&self, jwt: &Jwt<'_>) -> Option<&Arc<Jwks>> {
        let jwks = self.jwks().filter(|_| self.check_audience(jwt).is_ok())?;
        jwks.keys().is_none_or(|keys| !keys.iter().any(|key| key.suits(jwt))).then_some(jwks)
    }

    pub(super) fn judge(self: &Arc<Self>, jwt: &Jwt<'_>) -> Verdict {
        let (keys, audience) = (self.keys.current(), self.check_audience(jwt));
        Verdict {
            issuer: Arc::clone(self),
            is_audience: audience.is_ok(),
            outcome: audience.and_then(|()| self.verify(jwt, keys.as_ref())).map(Arc::new),
            keys: keys.as_ref().map(Arc::downgrade),
        }
    }

    fn check_audience(&self, jwt: &Jwt<'_>) -> Result<(), ApiError> {
        let Audience { claim, value } = &self.audience;
        match jwt.claims.get(claim) {
            _ if jwt.claims.has(claim, value) => Ok(()),
            Some(_) => Err(refused("is for another audience")),
            None => Err(refused(&format!("has no `{claim}`; audience_claim says which claim holds the audience"))),
        }
    }

    fn verify(self: &Arc<Self>, jwt: &Jwt<'_>, keys: Option<&Arc<KeySet>>) -> Result<Token, ApiError> {
        let keys = keys.ok_or_else(|| {
            ApiError::unavailable("the keys of the token's issuer could not be fetched; try again shortly")
        })?;
        let key = keys.iter().find(|key| key.has_signed(jwt));
        let signed_by = Arc::clone(key.ok_or_else(|| refused("is not signed by a key of its issuer"))?);
        let at = |seconds: f64| SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, 1e12));
        let (expiry, now) = (at(jwt.claims.time("exp")?.ok_or_else(|| refused("has no `exp`"))?), SystemTime::now());
        if expiry <= now {
            return Err(refused("has expired"));
        }
        if jwt.claims.time("nbf")?.is_some_and(|seconds| at(seconds) > now + NOT_BEFORE_LEEWAY) {
            return Err(refused("is not valid yet"));
        }
        // Without a subject, only the very same token is the same caller.
        let subject: Arc<str> = match jwt.claims.get("sub") {
            Some(Value::String(name)) => name.as_str().into(),
            Some(Value::Number(id)) => id.to_string().into(),
            _ => jwt.signed.into(),
        };
        let (issuer, rate) = (Arc::clone(self), self.rate_of(&subject));
        Ok(Token { issuer, subject, expiry, rate, claims: jwt.claims.clone(), signed_by })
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

impl Token {
    /// Whether the key that signed it has left its issuer's set.
    pub(super) fn is_withdrawn(&self) -> bool {
        let keys = self.issuer.jwks().and_then(|jwks| jwks.keys());
        keys.is_some_and(|keys| keys.iter().all(|key| key.material() != self.signed_by.material()))
    }
}

impl Verdict {
    pub fn still_holds(&self) -> bool {
        let has_same_keys = match &self.keys {
            Some(keys) => keys.strong_count() > 0,
            None => self.issuer.keys.current().is_none(),
        };
        has_same_keys && self.outcome.as_ref().ok().is_none_or(|token| SystemTime::now() < token.expiry)
    }
}
