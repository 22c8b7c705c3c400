//! Not built yet.

use std::sync::Arc;

use super::{Broker, Context, Settings};

pub(super) const SCHEMES: &[&str] = &[];

pub(super) fn configure(_context: &Context, settings: &mut Settings) -> Option<Arc<dyn Broker>> {
    settings.fault("url", "names a broker that is not built yet");
    None
}
