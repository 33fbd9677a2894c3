//! The errors that prevent the proxy from starting.

use std::{io, net::SocketAddr, path::PathBuf};

use crate::endpoint::EndpointError;

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("cannot listen on {0}: the proxy binds only to loopback, such as 127.0.0.1:8787")]
    NotLoopback(SocketAddr),
    #[error("cannot listen on {address}")]
    Bind { address: SocketAddr, source: io::Error },
    #[error("the upstream {0} is the proxy itself; pass the real one with --base-url")]
    UpstreamIsProxy(SocketAddr),
    #[error("{}: tapscope did not write this trace; record into another directory", .0.display())]
    ForeignTrace(PathBuf),
    #[error("cannot record into {}", directory.display())]
    Directory { directory: PathBuf, source: io::Error },
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
}
