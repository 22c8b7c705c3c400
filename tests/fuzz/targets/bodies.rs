//! JSON that is no event: commands, the older envelope and Confluent's records, each read as serde_json reads it.

use serde_json::Value;
use serde_json::value::RawValue;
use sluicegate::internals::{Command, Envelope, FrameTopic, ObjectSplitter, reads_as_notice, respell};

use super::reference::{self, from_base64, members, string};
use super::{Target, json, reads};

pub const TARGET: Target = Target {
    name: "bodies",
    check,
    seeds: &[
        br#"0{"nack":["a","b"],"delay":5}"#,
        br#"0 { "\u0072eject" : "a", "reason" : null }"#,
        br#"0{"subscribe":{"topics":["a"],"pattern":"o.*","partitions":["a:0"]}}"#,
        br#"1{"begni":true}"#,
        br#"0{"ok":true,"c\u006fmmand":"commit"}"#,
        br#"0{"key":{"data":"/w=="},"value":{"type":"JSON","data":[1.10]},"headers":{"a":"b","n":1,"z":null}}"#,
        br#"0{"value":{"type":"text","data":"a\nb"},"key":null,"vendor_metadata":{"topic":"t","partition":0}}"#,
        br#"0{"value":{"type":"json","data":1},"value":{"type":"json","data":2}}"#,
        br#"0{"value":{"type":"json","data":1,"data":2}}"#,
        br#"0{"vendor_metadata":{"\ud800":0}}"#,
        b"7\xEF\xBB\xBF{\"a\":\"}\\\"\\\\\"}{}\r\n{\"b\":[{},\"{\"]}\n",
        "0[-0,-0.0,1.50,1e7,0.00012,12345678.9,1E+400,\"\\/\\u00e9\\u001f\\ud83d\\ude00😀\", {\"a\" :\ttrue}]"
            .as_bytes(),
    ],
    words: &[
        "\"",
        "\\",
        "\\u0061",
        "\\ud800",
        " ",
        "\u{feff}",
        "{",
        "}",
        "0",
        ".",
        "e-",
        "null",
        "\"ack\":\"a\",",
        "\"next\":true,",
        "\"specversion\":1,",
        "\"type\":\"binary\",",
        "\"value\":{},",
        "\"data\":null,",
    ],
};

/// The references take a pass for each level.
const MAX_DEPTH: usize = 32;

fn check(input: &[u8]) -> bool {
    let [settings, body @ ..] = input else { return false };
    let mut is_taken = objects(body, *settings) | command(body, settings & 1 == 1) | envelope(body);
    if let Ok(text) = str::from_utf8(body) {
        notice(text);
        is_taken |= reference::is_json(text) && jackson(text);
    }
    is_taken
}

/// Confluent's stream of records.
fn objects(body: &[u8], settings: u8) -> bool {
    let max_bytes = if settings >> 7 == 1 { 12 } else { usize::MAX };
    let split = |pieces: &mut dyn Iterator<Item = bytes::Bytes>| {
        let (mut splitter, mut found) = (ObjectSplitter::new(max_bytes), Vec::new());
        for piece in pieces {
            splitter.feed(&piece);
            while let Some(object) = splitter.next_object().transpose() {
                let Ok(object) = object else { return (found, false) };
                found.push(object);
            }
        }
        (found, splitter.is_between_objects())
    };
    let (found, is_whole) = split(&mut reads(body, settings));
    assert_eq!(split(&mut std::iter::once(body.to_vec().into())), (found.clone(), is_whole));

    let values = serde_json::Deserializer::from_slice(body).into_iter::<&RawValue>();
    let values = Vec::from_iter(values.map(|value| value.ok().map(RawValue::get)));
    let fits = |value: &&str| value.starts_with('{') && value.len() <= max_bytes;
    let expected = Vec::from_iter(values.iter().map_while(|value| value.filter(fits)));
    assert_eq!(found[..expected.len()], expected);
    assert!(expected.len() < values.len() || is_whole && found.len() == expected.len());
    is_whole && found.len() > 1
}

fn command(body: &[u8], acknowledges: bool) -> bool {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}');
    let command = match Command::parse(body) {
        None => return Command::mistaken(body, acknowledges, FrameTopic::Read).is_some() && !acknowledges,
        Some(Err(_)) => return false,
        Some(Ok(command)) => command,
    };
    let value: Value = serde_json::from_str(text).unwrap();
    let (given, keys) = (&value[command.name()], members(text).unwrap().len());
    let are_given = |ids: &[String]| *given == Value::from(ids) || matches!(ids, [id] if given == id);
    let has_only = |detail| keys == 1 + usize::from(value.get(detail).is_some());
    assert!(match &command {
        Command::Ack(ids) | Command::Extend(ids) => are_given(ids) && keys == 1,
        Command::Nack(ids, delay) => are_given(ids) && has_only("delay") && delay.is_some() == value["delay"].is_u64(),
        Command::Reject(ids, reason) =>
            are_given(ids) && has_only("reason") && reason.as_deref() == value["reason"].as_str(),
        Command::Subscribe(_) | Command::Unsubscribe(_) => keys == 1,
        Command::Next | Command::Begin | Command::Commit | Command::Rollback => *given == true && keys == 1,
    });
    let respelled = format!("\u{feff}{value:#}\r\n");
    assert_eq!(Command::parse(respelled.as_bytes()).and_then(Result::ok), Some(command));
    true
}

fn envelope(body: &[u8]) -> bool {
    let Ok(envelope) = Envelope::parse(body) else { return false };
    let outer = members(str::from_utf8(body).unwrap()).unwrap();
    for (name, part) in [("key", envelope.key), ("value", envelope.value)] {
        let expected = only(&outer, name).and_then(|json| {
            let inner = members(json).unwrap();
            let kind = only(&inner, "type").map_or("binary".to_owned(), |kind| string(kind).unwrap().to_lowercase());
            let has_data = inner.iter().any(|(name, _)| string(name).unwrap() == "data");
            match (&*kind, only(&inner, "data")) {
                ("json", data) if has_data => Some(data.unwrap_or("null").as_bytes().to_vec()),
                ("text", Some(data)) => Some(string(data).unwrap().into()),
                (_, data) => data.map(|data| from_base64(&string(data).unwrap()).unwrap()),
            }
        });
        assert_eq!(part.map(|part| part.data.into_owned()), expected);
    }
    let pairs = |name| {
        let scalar = |json: &str| (json != "null").then(|| string(json).unwrap_or(json.to_owned()));
        let given = only(&outer, name).map(|json| members(json).unwrap()).unwrap_or_default();
        Vec::from_iter(given.into_iter().map(|(name, json)| (string(name).unwrap(), scalar(json))))
    };
    let headers: Vec<(String, Option<String>)> =
        envelope.headers.map(|list| serde_json::from_str(&list).unwrap()).unwrap_or_default();
    assert_eq!(headers, pairs("headers"));
    let options = pairs("vendor_metadata").into_iter().filter_map(|(name, value)| Some((name, value?)));
    assert_eq!(envelope.options, Vec::from_iter(options));
    true
}

/// The value of a member, unless it is null. Taking one of two would drop the other in silence.
fn only<'a>(members: &[(&str, &'a str)], wanted: &str) -> Option<&'a str> {
    let mut found = members.iter().filter(|(name, _)| string(name).as_deref() == Some(wanted));
    let first = found.next();
    assert_eq!(found.next(), None, "`{wanted}` comes twice");
    first.map(|(_, json)| *json).filter(|json| *json != "null")
}

/// What any reader would take for the answer to a command is known as such.
fn notice(text: &str) {
    let has = |wanted| members(text).into_iter().flatten().any(|(name, _)| string(name).as_deref() == Some(wanted));
    assert!(reads_as_notice(text) || !(has("ok") && has("command")));
}

/// Jackson's spelling keeps the value, and there is only one of it.
fn jackson(text: &str) -> bool {
    let spell = |text: &str| {
        let mut scratch = Vec::new();
        let (json, depth) = respell(text.as_bytes(), &mut scratch);
        (str::from_utf8(json).unwrap().to_owned(), depth)
    };
    let (spelled, depth) = spell(text);
    assert!(reference::is_json(&spelled), "{spelled}");
    assert_eq!((depth, spell(&spelled).0), (json::depth(text), spelled.clone()));
    if depth <= MAX_DEPTH {
        assert_same(text.trim_ascii(), &spelled, &|text| spell(text).0);
    }
    spelled != text
}

fn assert_same(sent: &str, spelled: &str, spell: &dyn Fn(&str) -> String) {
    fn parts(json: &str) -> Option<Vec<&str>> {
        let items = serde_json::from_str::<Vec<&RawValue>>(json).map(|items| items.into_iter().map(RawValue::get));
        let of_object = || Some(members(json)?.into_iter().flat_map(<[&str; 2]>::from).collect());
        items.ok().map(Vec::from_iter).or_else(of_object)
    }
    if let Some(parts_sent) = parts(sent) {
        let parts_spelled = parts(spelled).unwrap();
        assert_eq!((parts_sent.len(), &sent[..1]), (parts_spelled.len(), &spelled[..1]));
        parts_sent.into_iter().zip(parts_spelled).for_each(|(sent, spelled)| assert_same(sent, spelled, spell));
    } else if let Ok(number) = sent.parse::<f64>() {
        let digits = |json: &str| json.split(['e', 'E']).next().unwrap().replace(['-', '.'], "");
        assert_eq!(spelled.parse(), Ok(number));
        assert_eq!(digits(sent).trim_matches('0'), digits(spelled).trim_matches('0'));
    } else if let Some(text) = string(sent) {
        assert_eq!(string(spelled).as_ref(), Some(&text));
        assert_eq!(spell(&Value::from(text).to_string()), spelled);
    }
}
