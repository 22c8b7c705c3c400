//! Imports run one way, as `docs/architecture.md` says, and no broker uses another.
//!
//! Paths are read as text, so `crate::{…}` is refused: name each layer in a `use` of its own.

use testkit::{files_in, in_repository};

/// Each folder of `src`, and those that it may use.
const LAYERS: [(&str, &[&str]); 6] = [
    ("app", &["api", "engine", "brokers", "event", "http"]),
    ("api", &["engine", "brokers", "event", "http"]),
    ("engine", &["brokers", "event"]),
    ("brokers", &["event"]),
    ("event", &[]),
    ("http", &[]),
];

#[test]
fn the_source_keeps_to_its_layers() {
    let read = |file: &str| std::fs::read_to_string(in_repository(file)).expect("the file is readable");
    let files = files_in("src").into_iter().filter(|file| file.ends_with(".rs") && file.matches('/').count() > 1);
    let breaches: Vec<String> = files.flat_map(|file| breaches(&file, &read(&file))).collect();
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn each_kind_of_breach_is_found() {
    for (file, code) in [
        ("src/engine/link.rs", "use crate::api::ApiError;"),
        ("src/http/body.rs", "fn f(message: crate::event::Message) {}"),
        ("src/event/data.rs", "use crate::{brokers::Batch};"),
        ("src/engine/mod.rs", "use super::api::Call;"),
        ("src/engine/feed/ring.rs", "use super::super::super::http::Body;"),
        ("src/brokers/redis/publish.rs", "use crate::brokers::kafka::binding;"),
        ("src/brokers/redis/mod.rs", "use super::kafka::binding;"),
    ] {
        assert_eq!(breaches(file, code).len(), 1, "{file}: {code}");
    }
}

fn breaches(file: &str, code: &str) -> Vec<String> {
    let module: Vec<&str> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').skip(1).collect();
    let (layer, below) = LAYERS.iter().find(|(layer, _)| *layer == module[0]).expect("each folder is in LAYERS");
    let is_broker = |name: &str| !name.is_empty() && in_repository("src/brokers").join(name).is_dir();
    let is_allowed = |path: &str| match resolve(&module, path)[..] {
        ["brokers", broker, ..] if is_broker(broker) => {
            module == ["brokers", "registry"] || module.get(1) == Some(&broker)
        }
        [used, ..] => used == *layer || below.contains(&used),
        [] => false,
    };
    // In a file's own tests, `super` is the file.
    let (product, tests) = code.split_once("\nmod tests {").unwrap_or((code, ""));
    let code = format!("{product}{}", tests.replace(" super::", " "));
    let words = code.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    let paths = words.filter(|word| word.starts_with("crate::") || word.starts_with("super::"));
    paths.filter(|path| !is_allowed(path)).map(|path| format!("{file} uses {path}")).collect()
}

/// The path from the root of the crate.
fn resolve<'a>(module: &[&'a str], path: &'a str) -> Vec<&'a str> {
    let mut resolved = module.to_vec();
    for part in path.split("::") {
        match part {
            "crate" => resolved.clear(),
            "super" => drop(resolved.pop()),
            _ => resolved.push(part),
        }
    }
    resolved
}
