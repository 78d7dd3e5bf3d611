//! The client against what real endpoints bring: TLS, proxies, DNS, regions, clocks, credentials and limits.
//!
//! Every server here is a stand-in on loopback, and no name is looked up outside a test's own resolver.

#[path = "../support/mod.rs"]
mod support;

mod addressing;
#[cfg(feature = "aws-config")]
mod chain;
mod child;
mod clock;
mod connecting;
mod headers;
mod limits;
mod logging;
#[cfg(feature = "aws-config")]
mod process;
#[cfg(feature = "aws-config")]
mod profiles;
mod provider;
mod proxy;
mod regions;
mod signature;
mod stand_ins;
mod timings;
mod tls;
mod variables;
