//! What can go wrong with the store.

use std::io;
use std::path::PathBuf;

use super::Key;
use crate::brokers::BrokerError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the data directory {0} is in use by another process or connection; each needs its own")]
    InUse(PathBuf),
    #[error(
        "the store in {folder} has format version {found}, and this version of Sluicegate reads only up to \
         {supported}; run a newer one"
    )]
    NewerFormat { folder: PathBuf, found: u64, supported: u64 },
    #[error("cannot open the data directory {folder}: {cause}")]
    CannotOpen { folder: PathBuf, cause: redb::Error },
    #[error("the embedded broker's disk failed: {0}")]
    Failed(#[from] redb::Error),
    #[error("the embedded broker's disk failed, and the store is not open again yet")]
    Closed,
    #[error("the embedded broker's store is damaged: it lacks the row {0:?}")]
    Missing(Key),
    #[error("the embedded broker's store is damaged: the row {0:?} cannot be read")]
    Unreadable(Key),
    #[error("cannot start the embedded broker's thread: {0}")]
    NoThread(io::Error),
}

impl From<StoreError> for BrokerError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
