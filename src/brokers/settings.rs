//! Reads a table of the config file key by key, so that one pass finds every fault.

use std::cell::RefCell;
use std::rc::Rc;

use serde::de::DeserializeOwned;

/// A mistake in the config file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingFault {
    /// The keys, and the indexes in arrays, that lead to it from the top of the file.
    pub path: Vec<String>,
    pub message: String,
}

/// A table whose keys are taken one by one. Those left when it is dropped are unknown keys.
#[derive(Debug)]
pub struct Settings {
    table: toml::Table,
    path: Vec<String>,
    known: Vec<&'static str>,
    faults: Rc<RefCell<Vec<SettingFault>>>,
}

impl Settings {
    /// Hands `table` to `read`, and gives the result with every fault found on the way.
    pub fn read<T>(table: toml::Table, read: impl FnOnce(&mut Self) -> T) -> (T, Vec<SettingFault>) {
        let faults = Rc::default();
        let mut settings = Self { table, path: Vec::new(), known: Vec::new(), faults: Rc::clone(&faults) };
        let value = read(&mut settings);
        drop(settings);
        (value, faults.take())
    }

    /// `None` if the key is absent, or wrong and now a fault.
    pub fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        self.known.push(key);
        let value = self.table.remove(key)?;
        value.try_into().map_err(|error: toml::de::Error| self.fault(key, error.message())).ok()
    }

    /// As [`Self::get`], but an absent key is a fault too.
    pub fn require<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        if !self.table.contains_key(key) {
            self.fault(key, "is required");
        }
        self.get(key)
    }

    pub fn table(&mut self, key: &'static str) -> Option<Self> {
        let table = self.get(key)?;
        Some(self.child(&[key], table))
    }

    /// The tables `[key.NAME]`, with their names.
    pub fn named_tables(&mut self, key: &'static str) -> Vec<(String, Self)> {
        let entries: toml::Table = self.get(key).unwrap_or_default();
        entries
            .into_iter()
            .filter_map(|(name, value)| self.entry(key, &name, value).map(|table| (name, table)))
            .collect()
    }

    /// The tables `[[key]]`.
    pub fn tables(&mut self, key: &'static str) -> Vec<Self> {
        let entries: Vec<toml::Value> = self.get(key).unwrap_or_default();
        entries
            .into_iter()
            .enumerate()
            .filter_map(|(index, value)| self.entry(key, &index.to_string(), value))
            .collect()
    }

    pub fn fault(&self, key: &str, message: impl Into<String>) {
        self.fault_at(&[key], message);
    }

    pub fn fault_at(&self, keys: &[&str], message: impl Into<String>) {
        self.faults.borrow_mut().push(SettingFault { path: self.path_to(keys), message: message.into() });
    }

    /// Gives up on the remaining keys, when a fault has made them impossible to judge.
    pub fn ignore_rest(&mut self) {
        self.table.clear();
    }

    fn entry(&self, key: &str, name: &str, value: toml::Value) -> Option<Self> {
        let toml::Value::Table(table) = value else {
            self.fault_at(&[key, name], "must be a table");
            return None;
        };
        Some(self.child(&[key, name], table))
    }

    fn child(&self, keys: &[&str], table: toml::Table) -> Self {
        Self { table, path: self.path_to(keys), known: Vec::new(), faults: Rc::clone(&self.faults) }
    }

    fn path_to(&self, keys: &[&str]) -> Vec<String> {
        self.path.iter().cloned().chain(keys.iter().map(|&key| key.to_owned())).collect()
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        for key in self.table.keys() {
            self.fault(key, format!("is an unknown key; the keys here are {}", self.known.join(", ")));
        }
    }
}
