//! What a route's table says and no call could be given is a fault in the file.

use testkit::Gateway;

use crate::{check, text};

const KEYS: &str = "keys.a = { secret = '0123456789abcdef', attributes.tenant = 'a' }\n";
const ANY_KEY: &str = "access = [{ keys = '*' }]";

/// The lines of a route, of which the last has the fault, and what is said of it.
const FAULTY: &[(&str, &str)] = &[
    (
        "allow = 'consume'\noptions.topic = 'a'\noptions.subject = '${key.tenant}'",
        "options.subject: can never apply: it is for publishing, and nobody may",
    ),
    (
        "allow = 'consume'\noptions.topic = 'a'\npublish_options.data_type = 'json'",
        "publish_options.data_type: can never apply",
    ),
    ("allow = 'consume'\noptions.topic = 'a'\noptions.publish_topic = 'b'", "it is for publishing"),
    ("allow = 'consume'\noptions.topic = 'a'\noptions.ttl = 5", "it is for publishing"),
    ("allow = 'publish'\noptions.topic = 'a'\noptions.take = 1", "options.take: can never apply: it is for consuming"),
    ("allow = 'publish'\noptions.topic = 'a'\nconsume_options.topic = 'b'", "consume_options.topic: can never apply"),
    (
        "allow = 'publish'\noptions.topic = 'a'\noptions.group_id = 'g'",
        "options.group_id: can never apply: it needs `transaction=true`",
    ),
    ("access = [{ keys = '*', allow = 'consume' }]\noptions.topic = 'a'\noptions.subject = 'b'", "nobody may publish"),
    ("consume_options.topic = 'a'\noptions.subject = '${key.tenant}'", "nothing names a topic"),
    ("options.pattern = 'a.*'\noptions.type = 'paid'", "nothing names a topic"),
    ("path = '/a/{topic}'\noptions.topic = '${key.tenant}'", "path replaces it"),
    ("path = '/a/{*topic}'\noptions.queue = 'a'", "path replaces it"),
    (
        "options.topic = 'a'\npublish_options.source = '/a'\noptions.source = '/${key.name}'",
        "`source` in publish_options replaces it",
    ),
    ("options = { topic = 'a', group = 'g' }\nconsume_options.ack_timeout = 5", "it needs `acks=client`"),
    ("options.topic = 'a'\noptions.batch_timeout = 5", "it needs `max_batch_records`"),
    ("options = { topic = 'a', group = 'g' }\nconsume_options.positions = true", "outside the route's `group`"),
    ("options.topic = 'a'\noptions.subscription_type = 'shared'", "is unknown to the embedded broker"),
    ("allow = 'publish'\noptions.topic = 'a'\nallowed_groups = 'g'", "allowed_groups: can never apply"),
    ("options.topic = 'a'\nallowed_groups = []", "allowed_groups: is empty"),
    ("options.topic = 'a'\nallowed_groups = '${key.tenant}*'", "allowed_groups: needs a separator"),
];

const GOOD: &[&str] = &[
    "options = { topic = 'a', subject = '${key.tenant}', group = 'g', take = 1 }",
    "allow = 'consume'\noptions = { topic = 'a', data_type = 'json', group = 'g' }",
    "allow = 'publish'\noptions = { topic = 'a', consume = false, publish_results = true }",
    "allow = 'publish'\noptions = { topic = 'a', group = 'g', transaction = true }",
    "options = { pattern = 'a.*', publish_topic = 'b', type = 'c' }",
    "path = ['/a', '/a/{topic}']\noptions.topic = 'a'",
    "options = { topic = 'a', group = 'g', ack_timeout = 5 }\nallowed_overrides = 'acks'",
    "allow = 'consume'\noptions.topic = 'a'\n[connections.main]\nurl = 'embedded://'\noptions.subject = 'b'",
    "options.topic = '${key.tenant}'\nallowed_overrides = 'group'\nallowed_groups = '${key.tenant}.*'",
];

fn config(route: &str) -> String {
    let path = if route.contains("path =") { "" } else { "path = '/a'" };
    let access = if route.contains("access =") { "" } else { ANY_KEY };
    format!("{KEYS}[[routes]]\nid = 'a'\n{path}\n{access}\n{route}")
}

#[test]
fn each_is_one_fault_on_its_own_line() {
    for (route, cause) in FAULTY {
        let config = config(route);
        let output = check(&config, &[]);
        let (faults, line) = (text(&output.stderr), format!("gateway.toml:{}: ", config.lines().count()));
        assert_eq!((output.status.code(), faults.lines().count()), (Some(1), 1), "{route}\n{faults}");
        assert!(faults.starts_with(&line) && faults.contains(cause), "{route}\n{faults}");
    }
}

#[test]
fn a_default_that_some_call_gets_is_none() {
    for route in GOOD {
        let output = check(&config(route), &[]);
        assert!(output.status.success(), "{route}\n{}", text(&output.stderr));
    }
}

#[test]
fn the_gateway_does_not_start_with_one() {
    let exit = Gateway::builder().config(&config(FAULTY[0].0)).try_start().unwrap_err();
    assert!(exit.stderr.contains(FAULTY[0].1), "{}", exit.stderr);
}

#[test]
fn tenants_with_a_topic_each_may_set_their_group_only_within_a_list() {
    let output = check(&config("options.topic = '${key.tenant}'\nallowed_overrides = 'group'"), &[]);
    assert!(text(&output.stderr).contains("allowed_groups: is required"), "{}", text(&output.stderr));
}

#[test]
fn a_topic_from_credentials_that_callers_can_replace_needs_allowed_topics() {
    for overrides in ["*", "topic", "pattern", "publish_topic"] {
        let route = format!("options.topic = '${{key.tenant}}.orders'\nallowed_overrides = '{overrides}'");
        let faults = check(&config(&route), &[]).stderr;
        assert!(text(&faults).contains("allowed_topics: is required"), "{overrides}: {}", text(&faults));
        let held = check(&config(&format!("{route}\nallowed_topics = '${{key.tenant}}.*'")), &[]);
        assert!(held.status.success(), "{overrides}: {}", text(&held.stderr));
    }
}
