//! Who may do what: credentials, the rules of routes, and which sites' pages may call.

mod caller;
mod credentials;
mod jwks;
mod jwt;
mod origin;
mod rate;
mod rules;

pub use caller::{Caller, Principal};
pub use credentials::{ApiKey, Credentials};
pub(super) use credentials::{VerifiedTokens, basic_password, presented};
pub use jwks::Jwks;
pub use jwt::{Issuer, SigningKeys};
pub use origin::Origins;
pub(super) use origin::{allow_origin, allow_preflight, check_host, foreign_origin};
pub use rules::{Access, Rights, Rule, Who};
