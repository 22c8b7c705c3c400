//! A batch as one pipeline of `PUBLISH` or `XADD`, with an outcome for each command.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{self, LocalBoxFuture};
use redis::{Cmd, Pipeline, Value};

use super::binding;
use super::config::Mode;
use super::session::{Session, refusal};
use crate::brokers::{Batch, Details, Outcome};
use crate::event::Message;

/// Room for a command's name and an ordinary event's attributes, so that its buffers never grow.
const COMMON_ARGUMENTS: usize = 20;
const COMMON_BYTES: usize = 256;

pub fn send(session: &Rc<Session>, mode: Mode, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
    let count = batch.messages.len();
    if let Some(error) = session.ended() {
        return future::ready(vec![Outcome::Refused(error.to_string()); count]).boxed_local();
    }
    let topic = batch.destination.topic.as_deref().unwrap_or_default();
    let mut commands = Pipeline::with_capacity(count);
    let mut unsent = Vec::new();
    for (index, message) in batch.messages.iter().enumerate() {
        match command(mode, topic, message) {
            Ok(command) => drop(commands.add_command(command)),
            Err(reason) => unsent.push((index, reason)),
        }
    }
    let place = Details::default().text(if matches!(mode, Mode::PubSub) { "channel" } else { "stream" }, topic);
    let sent = commands.len();
    let answers = session.send(commands);
    async move {
        let mut outcomes = match answers.await {
            Ok(answers) => answers.into_iter().map(|answer| outcome(&place, answer)).collect(),
            Err(error) => vec![Outcome::Unknown(error.to_string()); sent],
        };
        for (index, reason) in unsent {
            outcomes.insert(index, Outcome::Refused(reason.to_owned()));
        }
        outcomes
    }
    .boxed_local()
}

fn command(mode: Mode, topic: &str, message: &Message) -> Result<Cmd, &'static str> {
    let payload = message.payload().unwrap_or_default();
    let (arguments, bytes) = match mode {
        Mode::PubSub => (3, "PUBLISH".len()),
        Mode::Streams { .. } => (COMMON_ARGUMENTS, COMMON_BYTES),
    };
    let mut command = Cmd::with_capacity(arguments, bytes + topic.len() + payload.len());
    match mode {
        Mode::PubSub => {
            command.arg("PUBLISH").arg(topic).arg(payload);
        }
        Mode::Streams { max_length, .. } => {
            command.arg("XADD").arg(topic);
            if let Some(max_length) = max_length {
                command.arg("MAXLEN").arg(max_length.get());
            }
            binding::write_fields(message, command.arg("*"))?;
        }
    }
    Ok(command)
}

fn outcome(place: &Details, answer: Value) -> Outcome {
    match answer {
        Value::Int(receivers) => Outcome::Stored(place.clone().number("receivers", receivers)),
        Value::BulkString(ref id) if let Ok(id) = str::from_utf8(id) => Outcome::Stored(place.clone().text("id", id)),
        Value::ServerError(error) => Outcome::Refused(refusal(&error).to_string()),
        _ => Outcome::Unknown("Redis gave an answer of an unknown form".to_owned()),
    }
}
