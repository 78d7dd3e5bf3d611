//! How servers are reached. Clients with the same settings share this, and so their TLS set-up and connections.

use super::proxy::Proxies;
use super::route::{Resolver, Route};
use super::tls::{Roots, TlsConfig, tls_config};
use crate::Result;
use crate::protocol::s3::address::Origin;
use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

const ROUTES_MAX: usize = 1024;

pub(crate) struct NetworkSettings {
    pub(crate) proxies: Proxies,
    /// The caller's own.
    pub(crate) resolver: Option<Resolver>,
    /// If the endpoint uses TLS: whom to trust, and when that file was last changed.
    pub(crate) roots: Option<(Roots, Option<SystemTime>)>,
    pub(crate) connect_timeout: Duration,
    pub(crate) dns_refresh: Duration,
    pub(crate) connection_max_age: Duration,
}

pub(crate) struct Network {
    pub(crate) settings: NetworkSettings,
    pub(crate) resolver: Resolver,
    pub(crate) tls: Option<TlsConfig>,
    routes: Mutex<HashMap<Origin, Arc<Route>>>,
}

impl PartialEq for NetworkSettings {
    fn eq(&self, other: &NetworkSettings) -> bool {
        let [one, other] = [self, other].map(|each| {
            let resolver = each.resolver.as_ref().map(|resolver| Arc::as_ptr(resolver).addr());
            (&each.proxies, resolver, &each.roots, each.connect_timeout, each.dns_refresh, each.connection_max_age)
        });
        one == other
    }
}

impl Network {
    pub(crate) fn new(settings: NetworkSettings) -> Result<Network> {
        let tls = settings.roots.as_ref().map(|(roots, _)| tls_config(roots)).transpose()?;
        let of_the_system = || -> Resolver { Arc::new(|host, port| Ok((host, port).to_socket_addrs()?.collect())) };
        let resolver = settings.resolver.clone().unwrap_or_else(of_the_system);
        Ok(Network { settings, resolver, tls, routes: Mutex::default() })
    }

    pub(crate) fn route(&self, origin: &Origin) -> Result<Arc<Route>> {
        let mut routes = self.routes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(route) = routes.get(origin) {
            return Ok(Arc::clone(route));
        }
        if routes.len() == ROUTES_MAX {
            routes.clear();
        }
        let (proxy, resolver) = (self.settings.proxies.choose(origin)?, Arc::clone(&self.resolver));
        let route = Arc::new(Route::new(origin.clone(), proxy, resolver, self.settings.dns_refresh));
        routes.insert(origin.clone(), Arc::clone(&route));
        Ok(route)
    }
}
