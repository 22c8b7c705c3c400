//! Who is calling.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;

use super::ApiKey;
use super::jwt::Token;
use crate::api::ApiError;

#[derive(Clone)]
pub enum Caller {
    Anonymous,
    Key(Arc<ApiKey>),
    Token(Arc<Token>),
}

/// A caller's identity, which stays the same when a token is renewed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Principal {
    Anonymous,
    Key(Arc<str>),
    Token { issuer: Arc<str>, subject: Arc<str> },
}

impl Caller {
    pub fn principal(&self) -> Principal {
        match self {
            Self::Anonymous => Principal::Anonymous,
            Self::Key(key) => Principal::Key(Arc::clone(&key.name)),
            Self::Token(token) => {
                Principal::Token { issuer: Arc::clone(&token.issuer.name), subject: Arc::clone(&token.subject) }
            }
        }
    }

    pub fn expiry(&self) -> Option<SystemTime> {
        let Self::Token(token) = self else { return None };
        Some(token.expiry)
    }

    /// A claim that is a string or a number.
    pub fn claim(&self, name: &str) -> Option<Cow<'_, str>> {
        let Self::Token(token) = self else { return None };
        match token.claim(name)? {
            Value::String(text) => Some(text.into()),
            Value::Number(number) => Some(number.to_string().into()),
            _ => None,
        }
    }

    pub fn key_attribute(&self, name: &str) -> Option<&str> {
        let Self::Key(key) = self else { return None };
        key.attribute(name)
    }

    /// Counts one request against the caller's rate.
    pub fn spend(&self, default_rate: u32) -> Result<(), ApiError> {
        match self {
            Self::Anonymous => Ok(()),
            Self::Key(key) => key.rate.spend(key.requests_per_second.unwrap_or(default_rate)),
            Self::Token(token) => token.rate.spend(token.issuer.requests_per_second.unwrap_or(default_rate)),
        }
    }
}
