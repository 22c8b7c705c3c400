//! Tells a caller on this machine from one whom a proxy on this machine has let through.

use std::net::IpAddr;

use ::http::Version;
use ::http::header::HOST;
use ::http::request::Parts;
use ::http::uri::Authority;

/// The headers that proxies, tunnels and CDNs add, or how their names start.
const PROXY_HEADERS: [&str; 15] = [
    "forwarded",
    "x-forwarded",
    "x-original-",
    "x-real-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "fastly-client-ip",
    "fly-client-ip",
    "x-envoy-",
    "tailscale-",
    "cdn-loop",
    "via",
];

/// What shows that a request was forwarded. It continues a sentence about the request.
pub fn sign_of_proxy(head: &Parts) -> Option<String> {
    let mut names = head.headers.keys().map(|name| name.as_str());
    if let Some(name) = names.find(|name| PROXY_HEADERS.iter().any(|start| name.starts_with(start))) {
        return Some(format!("has the header `{name}`"));
    }
    let host = head.headers.get(HOST).map(|host| String::from_utf8_lossy(host.as_bytes()));
    if let Some(host) = host.filter(|host| !is_local(host)) {
        return Some(format!("is for the host `{host}`"));
    }
    // A bare `proxy_pass` adds no header, and puts the gateway's own address in `Host`.
    (head.version == Version::HTTP_10).then(|| "is HTTP/1.0, as nginx sends by default".to_owned())
}

/// The port plays no part, since an SSH tunnel has its own.
fn is_local(host: &str) -> bool {
    let name = host.parse::<Authority>().map(|authority| authority.host().to_ascii_lowercase()).unwrap_or_default();
    match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => name == "localhost" || name.ends_with(".localhost"),
    }
}
