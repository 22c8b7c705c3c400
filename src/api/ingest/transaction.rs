//! `transaction=true`: the whole request is held, then published in one step or not at all.

use std::pin::pin;
use std::time::{Duration, Instant};

use super::answer::Answer;
use super::source::Source;
use crate::api::{ApiError, Call};
use crate::engine::budget::Holding;
use crate::engine::publish::{PublishPlan, Staged};

/// Gathering never waits for a broker, so the shard's other connections get a turn this often.
const INPUTS_PER_TURN: u64 = 4096;

pub async fn serve(call: &Call, plan: &PublishPlan, mut source: Source<'_>, answer: Answer<'_>) {
    let mut holding = Holding::default();
    let staged = match stage(call, plan, &mut source, &mut holding).await {
        Ok(staged) => staged,
        Err(error) => {
            let description = format!("{error}; nothing of the transaction was published");
            return answer.refuse(ApiError::new(error.status(), error.code(), description)).await;
        }
    };
    let (mut results, began) = (Vec::new(), Instant::now());
    let tally = staged.commit(call.link(), &mut results).await;
    if tally.published > 0 {
        call.traffic().publish_latency(began.elapsed());
    }
    call.traffic().answered(tally);
    answer.send(source.status(tally), results, plan.errors_only.then_some(tally)).await;
}

async fn stage(
    call: &Call,
    plan: &PublishPlan,
    source: &mut Source<'_>,
    holding: &mut Holding,
) -> Result<Staged, ApiError> {
    let max_bytes = call.link().connection().limits().max_transaction_bytes;
    let mut staged = Staged::new(plan.errors_only);
    let mut ending = pin!(call.ending());
    loop {
        while let Some((destination, input)) = source.next_input() {
            staged.push(destination, input);
            if staged.bytes() > max_bytes {
                let description = format!("the events take more than {max_bytes} bytes (`max_transaction_bytes`)");
                return Err(ApiError::too_large(description));
            }
            if source.inputs().is_multiple_of(INPUTS_PER_TURN) {
                monoio::time::sleep(Duration::ZERO).await;
            }
        }
        holding.set(staged.bytes())?;
        if source.has_arrived() {
            return Ok(staged);
        }
        tokio::select! {
            biased;
            received = source.receive() => received?,
            ending = &mut ending => return Err(ending.into()),
        }
    }
}
