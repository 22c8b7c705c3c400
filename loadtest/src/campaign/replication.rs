//! A Redis primary and its replica.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redis::{AsyncConnectionConfig, FromRedisValue};
use tokio::time::sleep;

const PATIENCE: Duration = Duration::from_secs(30);

pub async fn follow(replica: SocketAddr, primary: SocketAddr) -> Result<()> {
    command(replica, &["REPLICAOF", &primary.ip().to_string(), &primary.port().to_string()]).await
}

/// Has the two change roles. Redis holds writes until the replica has caught up, so it loses none.
pub async fn fail_over(primary: SocketAddr, replica: SocketAddr) -> Result<()> {
    // After a full sync the replica has no file to survive a crash with until it has written one.
    await_info(replica, &["master_link_status:up", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"]).await?;
    await_info(primary, &["state=online"]).await?;
    command::<()>(primary, &["FAILOVER"]).await?;
    await_info(replica, &["role:master"]).await
}

pub async fn command<T: FromRedisValue>(server: SocketAddr, words: &[&str]) -> Result<T> {
    let patient =
        AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
    let client = redis::Client::open(format!("redis://{server}"))?;
    let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
    Ok(redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await?)
}

async fn await_info(server: SocketAddr, wanted: &[&str]) -> Result<()> {
    let start = Instant::now();
    loop {
        let info: String = command(server, &["INFO"]).await?;
        if wanted.iter().all(|field| info.contains(field)) {
            return Ok(());
        }
        ensure!(start.elapsed() < PATIENCE, "the Redis at {server} does not come to show {wanted:?}");
        sleep(Duration::from_millis(20)).await;
    }
}
