//! The program that `tests/fuzz/run` starts. It fuzzes `FUZZ_TARGET`, or lists the targets if that is empty.
#![no_main]
#![allow(clippy::unwrap_used)]

mod targets;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs, process};

use targets::{ALL, Target};

static TARGET: OnceLock<&Target> = OnceLock::new();

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    (TARGET.get().unwrap().check)(input);
});

fn prepare() {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let Some(&target) = ALL.iter().find(|target| target.name == name) else {
        ALL.iter().for_each(|target| println!("{}", target.name));
        process::exit((!name.is_empty()).into());
    };
    let folder = PathBuf::from(env::var_os("FUZZ_FOLDER").unwrap());
    fs::create_dir_all(folder.join("corpus")).unwrap();
    for (index, seed) in target.seeds.iter().enumerate() {
        fs::write(folder.join(format!("corpus/seed-{index}")), seed).unwrap();
    }
    let entry = |word: &&str| format!("\"{}\"\n", String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}"))));
    fs::write(folder.join("dictionary"), String::from_iter(target.words.iter().map(entry))).unwrap();
    TARGET.get_or_init(|| target);
}
