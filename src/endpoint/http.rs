//! The settings that every HTTP client of an endpoint shares.

use reqwest::{ClientBuilder, Url};

/// A client for `url` that never retries, and follows no redirect.
pub(super) fn create_client_builder(url: &Url) -> ClientBuilder {
    let builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    if url.scheme() == "http" {
        // Plain HTTP must work without certificates, and must not expose the key to a proxy.
        builder.tls_certs_only([]).no_proxy()
    } else {
        builder
    }
}
