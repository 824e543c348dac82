//! `pr` and `watch`. Each scenario runs against a real Gitea, and against a stand-in for GitHub that validates every
//! request and reply against GitHub's own description.

mod budgets;
mod follow_ups;
mod issues;
mod kills;
#[cfg(feature = "cluster")]
mod on_a_cluster;
mod pull_request;
mod server;
mod service;
mod shop;

/// Makes two tests of each function that takes a [`shop::Shop`].
macro_rules! on_each_forge {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use crate::forge::{server::Server, shop::Shop};

            #[test]
            #[ignore = "needs scripts/forges"]
            fn on_gitea() {
                super::$scenario(Shop::on(Server::gitea()));
            }

            #[test]
            #[ignore = "needs scripts/forges"]
            fn on_github() {
                super::$scenario(Shop::on(Server::github()));
            }
        }
    )*};
}
use on_each_forge;
