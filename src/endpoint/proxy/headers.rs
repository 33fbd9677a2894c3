//! The headers that belong to one connection, and are not forwarded.

use hyper::{
    HeaderMap,
    header::{CONNECTION, CONTENT_TYPE, HOST, UPGRADE},
};

/// RFC 9110, section 7.6.1.
const HOP_BY_HOP_HEADERS: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Removes `Host`, the hop-by-hop headers, and those that `Connection` names.
pub fn remove_connection_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        lists.flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP_HEADERS) {
        headers.remove(name);
    }
    headers.remove(HOST);
}

pub fn is_websocket_upgrade(headers: &HeaderMap) -> bool {
    headers
        .get(UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub fn get_content_type(headers: &HeaderMap) -> &str {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
