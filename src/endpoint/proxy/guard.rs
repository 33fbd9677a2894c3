//! Refuses the requests that a web page or another host could make.

use std::net::IpAddr;

use hyper::{
    Method, Request,
    header::{HOST, HeaderValue, ORIGIN},
};
use reqwest::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it forwards only to its upstream")]
    OtherTarget,
    #[error("the Host header does not name its loopback address")]
    ForeignHost,
    #[error("it accepts no request from a web page")]
    ForeignOrigin,
}

/// Whether `url` names `port` on this machine.
pub fn is_loopback_url(url: &Url, port: u16) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_loopback_address =
        host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    (host == "localhost" || is_loopback_address) && url.port_or_known_default() == Some(port)
}

pub fn check_request<B>(request: &Request<B>, port: u16) -> Result<(), Refusal> {
    let is_own_url = |prefix: &str, value: &HeaderValue| {
        let url = value.to_str().ok().and_then(|text| Url::parse(&format!("{prefix}{text}")).ok());
        url.is_some_and(|url| is_loopback_url(&url, port) && url.username().is_empty())
    };
    let headers = request.headers();
    let is_cross_site =
        headers.get("sec-fetch-site").is_some_and(|site| site != "none" && site != "same-origin");
    if request.method() == Method::CONNECT || request.uri().authority().is_some() {
        Err(Refusal::OtherTarget)
    } else if !headers.contains_key(HOST)
        || !headers.get_all(HOST).iter().all(|host| is_own_url("http://", host))
    {
        Err(Refusal::ForeignHost)
    } else if is_cross_site || !headers.get_all(ORIGIN).iter().all(|origin| is_own_url("", origin))
    {
        Err(Refusal::ForeignOrigin)
    } else {
        Ok(())
    }
}
