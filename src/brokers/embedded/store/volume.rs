//! What the store needs of the file system. Tests put in one that stalls, fails and fills up.

use std::fs::File;

use redb::{Builder, Database, DatabaseError};

pub trait Volume: Send {
    fn open(&self, builder: &mut Builder, file: File) -> Result<Database, DatabaseError>;

    /// Of the file system that holds `file`, if it tells.
    fn space(&self, file: &File) -> Option<Space>;
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

pub struct FileSystem;

impl Volume for FileSystem {
    fn open(&self, builder: &mut Builder, file: File) -> Result<Database, DatabaseError> {
        builder.create_file(file)
    }

    fn space(&self, file: &File) -> Option<Space> {
        let space = rustix::fs::fstatvfs(file).ok().filter(|space| space.f_blocks > 0)?;
        Some(Space { total: space.f_blocks * space.f_frsize, available: space.f_bavail * space.f_frsize })
    }
}
