//! Connection pools, built on first use: reading the trusted roots costs more than a short run.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::Url;

use crate::client::causes;
use crate::{Fault, ModelError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Connections {
    loopback: OnceLock<Result<reqwest::Client, String>>,
    network: OnceLock<Result<reqwest::Client, String>>,
}

impl Connections {
    pub fn client_for(&self, url: &Url) -> Result<&reqwest::Client, ModelError> {
        let loopback = url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let pool = if loopback {
            &self.loopback
        } else {
            &self.network
        };
        let built = pool.get_or_init(|| {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                // A redirect could carry a key or a prompt to a host that the user never named.
                .redirect(reqwest::redirect::Policy::none());
            let builder = if loopback {
                builder.no_proxy().tls_certs_only([])
            } else {
                builder
            };
            builder.build().map_err(|error| causes(&error))
        });
        built
            .as_ref()
            .map_err(|why| ModelError::new(Fault::Rejected, format!("cannot set up HTTP: {why}")))
    }
}
