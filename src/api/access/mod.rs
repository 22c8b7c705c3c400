//! Who may do what.

use std::borrow::Cow;
use std::time::SystemTime;

use super::ApiError;
use super::options::Side;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights {
    pub publish: bool,
    pub consume: bool,
}

#[derive(Default)]
pub struct Access;

#[derive(Default)]
pub struct Origins;

pub struct Caller;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal;

impl Rights {
    pub const ALL: Self = Self { publish: true, consume: true };

    pub fn require(self, side: Side) -> Result<(), ApiError> {
        match side {
            Side::Publish if !self.publish => Err(ApiError::forbidden("this call may not publish on this route")),
            Side::Consume if !self.consume => Err(ApiError::forbidden("this call may not consume on this route")),
            _ => Ok(()),
        }
    }
}

impl Caller {
    pub fn principal(&self) -> Principal {
        Principal
    }

    pub fn expiry(&self) -> Option<SystemTime> {
        None
    }

    pub fn claim(&self, _name: &str) -> Option<Cow<'_, str>> {
        None
    }

    pub fn key_attribute(&self, _name: &str) -> Option<&str> {
        None
    }
}
