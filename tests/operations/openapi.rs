//! The description is held to the server that gave it.

use serde_json::{Value, json};
use testkit::{Gateway, Response};

const CONFIG: &str = r#"
[[routes]]
id = "all"
path = "/all/{topic}"
allowed_overrides = ["*"]

[[routes]]
id = "narrow"
path = "/narrow/{region}"
allow = ["consume"]
options = { topic = "orders-${path.region}" }
allowed_overrides = ["take", "group_id"]
"#;

#[test]
fn every_operation_answers_as_described() {
    let gateway = Gateway::with_config(CONFIG);
    let document = gateway.get("/openapi.json").send().json();
    let operations = operations(&document);
    assert_eq!(operations.len(), 11);
    for (path, method, operation) in operations {
        let response = call(&gateway, path, method, "");
        let has_parameters = path.starts_with("/subscriptions") || path.ends_with("/lag");
        assert_eq!(response.status == 200, !has_parameters, "{method} {path}: {response:?}");
        assert!(!response.text().contains("no route") && response.status != 405, "{method} {path}");

        let described = resolve(&document, &operation["responses"][if has_parameters { "default" } else { "200" }]);
        let media_type = response.header("content-type").unwrap().split(';').next().unwrap();
        let schema = resolve(&document, &described["content"][media_type]["schema"]);
        assert!(schema.is_object(), "{method} {path} answers {media_type}");
        if let Some(properties) = schema["properties"].as_object().filter(|_| !response.body.is_empty()) {
            let body = response.json();
            assert!(
                schema["required"].as_array().unwrap().iter().all(|name| body.get(name.as_str().unwrap()).is_some())
            );
            assert!(body.as_object().unwrap().keys().all(|name| properties.contains_key(name)), "{body}");
        }
    }
}

#[test]
fn a_route_takes_the_options_that_it_describes_and_no_others() {
    let gateway = Gateway::with_config(CONFIG);
    let document = gateway.get("/openapi.json").send().json();
    let routes: Vec<_> =
        operations(&document).into_iter().filter(|(.., operation)| operation["tags"] != json!(["gateway"])).collect();
    let every_option: Vec<_> = routes.iter().flat_map(|(.., operation)| options(operation)).collect();
    assert!(every_option.len() > 35);
    for (path, method, operation) in routes {
        for option in &every_option {
            let (name, schema) = (option["name"].as_str().unwrap(), &option["schema"]);
            // No option takes a NUL, and one that the route has says what it would take.
            let description = call(&gateway, path, method, &format!("?{name}=%00")).expect_error(400, "bad_request");
            let is_taken = description.contains("must be") || description.contains("NUL");
            assert_eq!(is_taken, options(operation).any(|own| own["name"] == name), "{method} {path}: {description}");
            if is_taken && let Some(minimum) = schema.get("minimum") {
                assert!(description.contains(&format!("from {minimum} to {}", schema["maximum"])), "{description}");
            }
        }
    }
}

#[test]
fn every_reference_resolves() {
    let document = Gateway::start().get("/openapi.json").send().json();
    let text = document.to_string();
    let pointers: Vec<_> = text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(pointers.len() > 10 && pointers.iter().all(|pointer| document.pointer(pointer).is_some()));
}

fn operations(document: &Value) -> Vec<(&str, &str, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |(method, it)| (&**path, &**method, it)))
        .collect()
}

fn options(operation: &Value) -> impl Iterator<Item = &Value> {
    operation["parameters"].as_array().unwrap().iter().filter(|parameter| parameter["in"] == "query")
}

fn resolve<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    value["$ref"].as_str().map_or(value, |reference| document.pointer(&reference[1..]).unwrap())
}

/// The body of a stream is not read.
fn call(gateway: &Gateway, path: &str, method: &str, query: &str) -> Response {
    let target = path.replace("{name}", "default").replace(['{', '}'], "") + query;
    let mut connection = gateway.request(&method.to_uppercase(), &target).open();
    let mut response = connection.read_head();
    if response.header("x-accel-buffering").is_none() || method == "post" {
        response.body = connection.read_body();
    }
    response
}
