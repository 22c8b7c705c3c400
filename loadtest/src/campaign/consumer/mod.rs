//! The three kinds of consumer. Each records what it gets, and calls again whenever its stream ends.

mod channel;
mod socket;
mod sse;
mod stream;

use std::time::{Duration, Instant};

use rand::Rng;
use tokio::time::sleep;

pub use self::channel::{Channel, GONE, Refusal};
pub use self::stream::Stream;
use super::stage::{RETRY_PAUSE, Stage};

/// Reads without a group. Where there are tokens it keeps breaking off, and resumes on any gateway.
pub async fn follow(stage: &Stage) {
    let (mut dice, mut is_new) = (stage.dice("follower", 0), true);
    let (has_tokens, mut token) = (stage.target.guarantees().has_tokens, None::<String>);
    let new_span = || stage.history.borrow_mut().spans.push(Vec::new());
    new_span();
    loop {
        let start = match &token {
            Some(_) => "&positions=true",
            None if has_tokens => "&positions=true&from=earliest",
            None => "",
        };
        let follow = async {
            let (address, target) = (stage.any_gateway(&mut dice), stage.target.following() + start);
            let mut stream = Stream::open(stage, address, &target, token.as_deref(), true).await?;
            stage.heads.update(|count| count + usize::from(std::mem::take(&mut is_new)));
            let leave_at = Instant::now() + Duration::from_millis(dice.random_range(100..4000));
            while let Some(mut read) = stream.next().await? {
                let leaves = has_tokens && !stage.is_healed.get() && Instant::now() > leave_at;
                read.truncate(if leaves { read.len().div_ceil(2) } else { read.len() });
                for (seen, position) in read {
                    stage.history.borrow_mut().spans.last_mut().into_iter().for_each(|span| span.push(seen));
                    token = position;
                }
                if leaves {
                    break;
                }
            }
            Ok::<_, anyhow::Error>(())
        };
        let Err(error) = follow.await else { continue };
        let is_empty = stage.history.borrow().spans.last().is_some_and(Vec::is_empty);
        if !is_empty && (!has_tokens || matches!(error.downcast_ref(), Some(Refusal(GONE, _)))) {
            token = None;
            new_span();
        }
        stage.note("the reader without a group", &error);
        sleep(RETRY_PAUSE).await;
    }
}

/// A lasting member of a group, which keeps to one gateway. The second of each group is fickle.
pub async fn belong(stage: &Stage, group: &str, index: usize) {
    let (mut dice, mut is_new) = (stage.dice(group, index), true);
    loop {
        let address = stage.gateways[index % stage.gateways.len()].address();
        let member = async {
            let stream = Stream::join(stage, address, group, "", index == 1).await?;
            stage.heads.update(|count| count + usize::from(std::mem::take(&mut is_new)));
            stream.serve(group, &mut dice).await
        };
        if let Err(error) = member.await {
            stage.note(&format!("member {index} of `{group}`"), &error);
        }
        sleep(RETRY_PAUSE).await;
    }
}
