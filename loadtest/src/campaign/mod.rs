//! The fault campaign.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<()> {
    bail!("this build has no fault campaign")
}
