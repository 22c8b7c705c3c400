use serde_json::json;
use testkit::Gateway;

use crate::{check, text};

const GOOD: &str = r#"
[connections.main]
url = "embedded://"
options = { topic = "orders" }

[[routes]]
id = "orders"
path = "/orders/{region}"
connection = "main"
allow = ["publish", "consume"]
options = { topic = "orders-${path.region}" }
consume_options = { group = "billing", delivery = "at-least-once" }
allowed_topics = ["orders-*"]
"#;

/// Each line that ends in a comment has a fault, which the comment quotes.
const FAULTY: &str = r#"
listen = "everywhere"                           # listen: must be an address
shard = 2                                       # shard: is an unknown key
allowed_hosts = ["gateway:8080"]                # without a port

[limits]
max_event_bytes = "8 MiB"                       # must be a whole number
max_subscriptions = 0                           # from 1 to

[keys.short]
secret = "abc"                                  # at least 16 characters

[keys.unset]
secret = "${env.SLUICEGATE_TEST_UNSET}"         # SLUICEGATE_TEST_UNSET, which is not set

[keys.mistyped]
secret = "${ENV.A_KEY_OF_SOME_LENGTH}"          # neither `${env.NAME}`

[jwt.login]                                     # jwt.login.audience: is required
issuer = "https://login.example.com"
jwks_url = "http://login.example.com/keys"      # must be an https:// URL

[connections.main]
url = "embedded://"
options = { topik = "orders" }                  # options.topik: is unknown to the embedded broker

[connections.other]
url = "carrier-pigeon://loft"                   # must start with one of

[connections.fine]
url = "embedded://"

[[routes]]
id = "a"
path = "/a/{region}"
connection = "main"
allow = ["read"]                                # must list `publish`, `consume` or both
allowed_overrides = ["tpoic"]                   # `tpoic` is unknown
allowed_topics = ["${claims.tenant}/*"]         # no access rule of the route names a `jwt`
cors_origins = ["app.example.com"]              # like `https://app.example.com`
[routes.options]
topic = "a-${path.area}"                        # needs `{area}`
take = "many"                                   # must be a whole number
partitions = "a:0"                              # is beyond the embedded broker
subject = "${query.subject}"                    # which is none of
[routes.publish_options]
from = "earliest"                               # is for consuming

[[routes]]
id = "a"                                        # the id of an earlier route
path = "/a/{other}"                             # taken by an earlier route
connection = "missing"                          # must be one of the connections
access = [{ keys = ["nobody"] }]                # not the name of a [keys.NAME] table

[[routes]]                                      # no call could consume: option `delivery`
id = "b"
path = "/b"
connection = "fine"
options = { topic = "b", delivery = "at-least-once" }

[[routes]]                                      # must name a `topic`
id = "c"
path = "/c"
connection = "fine"
allowed_overrides = ["from"]

[[routes]]
id = "d"
path = "/metrics"                               # the gateway's own paths
connection = "fine"
"#;

#[test]
fn a_good_file_passes_however_it_was_saved() {
    for config in [GOOD.to_owned(), GOOD.replace('\n', "\r\n"), format!("\u{feff}{GOOD}")] {
        let output = check(&config, &[]);
        assert_eq!((text(&output.stdout), text(&output.stderr)), ("ok: 1 connection(s), 1 route(s)\n", ""));
        assert!(output.status.success());
    }
}

#[test]
fn every_fault_is_listed_with_its_line() {
    for config in [FAULTY.to_owned(), format!("\u{feff}{}", FAULTY.replace('\n', "\r\n"))] {
        let output = check(&config, &[]);
        assert_eq!(output.status.code(), Some(1));
        let found: Vec<_> = text(&output.stderr).lines().collect();
        let wanted: Vec<_> =
            (1..).zip(FAULTY.lines()).filter_map(|(n, line)| Some((n, line.split_once("# ")?.1))).collect();
        assert_eq!(found.len(), wanted.len(), "{found:#?}");
        for (found, (line, cause)) in found.iter().zip(wanted) {
            assert!(found.starts_with(&format!("gateway.toml:{line}: ")) && found.contains(cause), "{line}: {found}");
        }
    }
}

#[test]
fn syntax_errors_are_listed_by_line_and_not_quoted() {
    let output = check("[keys.a]\nsecret = hunter2-hunter2-hunter2\n\n[keys.b]\nsecret = \"hunter2\n", &[]);
    let lines: Vec<_> = text(&output.stderr).lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(lines, ["gateway.toml:2:", "gateway.toml:5:"], "{}", text(&output.stderr));
    assert!(!text(&output.stderr).contains("hunter2"));
}

#[test]
fn a_character_that_only_looks_right_is_named() {
    for (config, character) in [("shards\u{a0}= 2", "U+00A0"), ("driver = \u{201c}epoll\u{201d}", "U+201C")] {
        let output = check(config, &[]);
        assert!(text(&output.stderr).contains(character), "{}", text(&output.stderr));
    }
}

#[test]
fn a_secret_in_the_wrong_place_is_not_quoted() {
    let output = check("driver = \"${env.SECRET}\"\nallow_anonymous = \"${env.SECRET}\"", &[("SECRET", "hunter\"2")]);
    assert_eq!(text(&output.stderr).lines().count(), 2, "{}", text(&output.stderr));
    assert!(!text(&output.stderr).contains("hunter"), "{}", text(&output.stderr));
}

#[test]
fn strings_take_values_from_the_environment_and_from_files_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "from-${env.REGION}-${path.x}\r\n").unwrap();
    let config = format!(
        "[[routes]]\nid = 'a'\npath = '/a'\n\
         options = {{ topic = 'orders-${{env.REGION}}', subject = '${{file.{}}}', type = '$${{env.REGION}}' }}",
        file.path().display()
    );
    let gateway = Gateway::builder().config(&config).env("REGION", "eu").start();
    let mut subscriber = gateway.subscribe(testkit::Transport::Ndjson, "/a");
    assert_eq!(gateway.publish("/a", &json!(1))["details"]["topic"], "orders-eu");
    let event = subscriber.event();
    assert_eq!((&event["subject"], &event["type"]), (&json!("from-${env.REGION}-${path.x}"), &json!("${env.REGION}")));
}

#[test]
fn the_gateway_does_not_start_on_a_file_that_check_refuses() {
    let exit = Gateway::builder().config(FAULTY).try_start().unwrap_err();
    assert_eq!(exit.status.code(), Some(1));
    assert!(exit.stderr.contains(":3: shard: is an unknown key"), "{}", exit.stderr);
}

#[test]
fn a_route_without_rules_faces_a_network_only_when_told_to() {
    let refused = check("listen = '0.0.0.0:8080'", &[]);
    assert!(!refused.status.success() && text(&refused.stderr).contains("--allow-anonymous"));
    assert!(check("listen = '0.0.0.0:8080'", &[("SLUICEGATE_ALLOW_ANONYMOUS", "1")]).status.success());
    assert!(check("listen = '0.0.0.0:8080'\nallow_anonymous = true", &[]).status.success());
    assert!(check(&format!("listen = '[::]:8080'\n{GOOD}access = [{{ anyone = true }}]"), &[]).status.success());
    assert!(!check(&format!("listen = '[::]:8080'\n{GOOD}access = []"), &[]).status.success());
}

#[test]
fn an_empty_access_list_never_stands_for_everyone() {
    let route = "[[routes]]\nid = 'a'\npath = '/a/{topic}'";
    for (table, key) in [(route, "access"), ("[admin]\nlisten = '[::]:9090'", "access")] {
        let output = check(&format!("{table}\n{key} = []"), &[]);
        assert!(text(&output.stderr).contains(&format!(".{key}: is empty")), "{}", text(&output.stderr));
    }
}

#[test]
fn a_tenants_name_must_be_set_off_from_a_wildcard() {
    let with_glob = |glob: &str| {
        let route = "id = 'a', path = '/a/{area}/{topic}', access = [{ keys = 'a' }]";
        check(&format!("keys.a.secret = '0123456789abcdef'\nroutes = [{{ {route}, allowed_topics = '{glob}' }}]"), &[])
    };
    for glob in ["${key.name}*", "*${key.name}", "${key.name}?", "${key.name}x*", "*x${key.name}/a"] {
        assert!(text(&with_glob(glob).stderr).contains("needs a separator"), "{glob}");
    }
    for glob in ["*.${key.name}.*", "*/${path.area}/${key.name}/*"] {
        assert!(text(&with_glob(glob).stderr).contains("on both sides"), "{glob}");
    }
    for glob in ["${key.name}", "t${key.name}/in*", "*.${key.name}s", "${key.name}/${path.area}*"] {
        assert!(with_glob(glob).status.success(), "{glob}");
    }
}

#[test]
fn a_file_with_keys_never_gets_the_open_default_route() {
    let output = check("[keys.a]\nsecret = '0123456789abcdef'", &[]);
    assert!(text(&output.stderr).contains("routes: is required"), "{}", text(&output.stderr));
}
