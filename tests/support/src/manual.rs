//! The README and the pages under `docs/`, for the tests that hold them to the program.

use std::fs;

use crate::{files_in, in_repository};

/// Each page, as a path from the top of the repository.
pub fn pages() -> Vec<String> {
    let in_docs = files_in("docs").into_iter().filter(|path| path.ends_with(".md"));
    in_docs.chain(["README.md".to_owned()]).collect()
}

#[track_caller]
pub fn page(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The code blocks in one language, in their order.
pub fn blocks(path: &str, language: &str) -> Vec<String> {
    let (text, fence) = (page(path), format!("```{language}\n"));
    text.split(&fence).skip(1).map(|rest| rest.split_once("```").expect("the block ends").0.to_owned()).collect()
}

/// The first code block that has this text.
#[track_caller]
pub fn block(path: &str, language: &str, text: &str) -> String {
    let found = blocks(path, language).into_iter().find(|block| block.contains(text));
    found.unwrap_or_else(|| panic!("{path} has no {language} block with {text:?}"))
}
