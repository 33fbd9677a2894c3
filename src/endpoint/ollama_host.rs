//! Converts `OLLAMA_HOST`, which is also the server's bind address, to a base URL.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

const DEFAULT_PORT: u16 = 11434;

/// Follows Ollama's client: the default port applies only if `value` has no scheme.
pub(super) fn parse_ollama_host(value: &str) -> String {
    let value = value.trim_matches(['"', '\'', ' ']);
    let (scheme, rest, default_port) = match value.split_once("://") {
        Some((scheme, rest)) => (scheme, rest, String::new()),
        None => ("http", value, format!(":{DEFAULT_PORT}")),
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let authority = if let Ok(address) = authority.parse::<SocketAddr>() {
        format!("{}:{}", format_host(address.ip()), address.port())
    } else if let Ok(address) = authority.trim_matches(['[', ']']).parse() {
        format_host(address) + &default_port
    } else {
        let (host, port) = authority.split_at(authority.rfind(':').unwrap_or(authority.len()));
        let host = if host.is_empty() { Ipv4Addr::LOCALHOST.to_string() } else { host.into() };
        host + if port.is_empty() { &default_port } else { port }
    };
    format!("{scheme}://{authority}{path}")
}

/// A server that is bound to every interface is reached on loopback.
fn format_host(address: IpAddr) -> String {
    match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.to_string(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => format!("[{}]", Ipv6Addr::LOCALHOST),
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bind_addresses_become_base_urls() {
        for (value, expected) in [
            ("0.0.0.0", "http://127.0.0.1:11434"),
            ("0.0.0.0:9000", "http://127.0.0.1:9000"),
            ("http://0.0.0.0:9000", "http://127.0.0.1:9000"),
            (":9000", "http://127.0.0.1:9000"),
            ("::", "http://[::1]:11434"),
            ("[::]:9000", "http://[::1]:9000"),
            ("\"gpu.example\"", "http://gpu.example:11434"),
            ("gpu.example:80/ollama", "http://gpu.example:80/ollama"),
            ("https://gpu.example/ollama", "https://gpu.example/ollama"),
        ] {
            assert_eq!(parse_ollama_host(value), expected, "{value}");
        }
    }
}
