//! A started broker, as its clients hold it.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::{Command, Keeper, Upkeep};
use crate::brokers::embedded::config::Config;
use crate::brokers::embedded::hub::Hub;
use crate::brokers::embedded::queues::Queues;
use crate::brokers::embedded::store::{Disk, Store, StoreError};

pub struct Running {
    hub: Arc<Mutex<Hub>>,
    commands: Sender<Command>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Nothing is sent on it: the keeper's thread holds the other end.
    alive: watch::Receiver<()>,
}

impl Running {
    pub fn start(config: &Config, disk: Option<Disk>) -> Result<Self, StoreError> {
        let has_disk = disk.is_some();
        let (queues, restored) = Queues::restore(config, Store::new(disk))?;
        let upkeep = Upkeep::new(config.max_memory_bytes);
        let (commands, inbox) = mpsc::channel();
        let mut hub = Hub::new(config, restored, commands.clone(), has_disk);
        hub.report(0, upkeep.room(&queues));
        let hub = Arc::new(Mutex::new(hub));
        let mut keeper = Keeper {
            queues,
            hub: Arc::clone(&hub),
            upkeep,
            staged: Vec::new(),
            staged_bytes: 0,
            waiting: Vec::new(),
            new_groups: Vec::new(),
            wants_commit: false,
        };
        let (is_alive, alive) = watch::channel(());
        let thread = thread::Builder::new().name("embedded".to_owned()).spawn(move || {
            keeper.run(&inbox);
            drop(is_alive);
        });
        Ok(Self { hub, commands, thread: Mutex::new(Some(thread.map_err(StoreError::NoThread)?)), alive })
    }

    pub fn hub(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock()
    }

    pub fn send(&self, command: Command) {
        // A keeper that is gone drops the replies, which tells whoever waits.
        let _ = self.commands.send(command);
    }

    pub fn has_stopped(&self) -> bool {
        self.alive.has_changed().is_err()
    }

    pub async fn stopped(&self) {
        let _ = self.alive.clone().changed().await;
    }

    /// Returns once everything is stored and the data directory is free.
    pub fn stop(&self) {
        self.hub().stop();
        if let Some(thread) = self.thread.lock().take() {
            // A panic has been reported where it happened.
            let _ = thread.join();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}
