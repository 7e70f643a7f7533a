//! One proxy's time at the gate: its run, its settings, and what it does about each server.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use reqwest::Url;
use serde_json::json;
use tokio::{sync::watch, task::block_in_place};

use super::{
    Host, Options, Report, Variables,
    gate::{Secret, State},
    hosts::Address,
    notes::Notes,
    outside::{Outside, Proxies},
    trust,
    upstream::Upstream,
};
use crate::{Answer, Kind, Outcome, Request, Result, Run, api, http::Ignore, store::lock};

/// How many messages of each kind a report keeps.
const KEPT_MESSAGES: usize = 1000;

pub(super) struct Session {
    pub gate: Arc<State>,
    pub run: Run,
    pub options: Options,
    pub ignore: Ignore,
    /// It starts the path of each base URL.
    pub secret: Secret,
    pub outside: Arc<Outside>,
    /// The variables that make a program trust the gate's authority.
    pub trust: Variables,
    /// A proxy inside this one may add to both lists.
    upstreams: Mutex<Vec<(String, Arc<Upstream>)>>,
    pub hosts: Mutex<Vec<Host>>,
    /// Servers for which some client has rejected our certificate.
    pub distrusted: Mutex<BTreeSet<Address>>,
    pub report: Mutex<Report>,
    pub notes: Mutex<Notes>,
    /// Each call in flight holds a receiver.
    pub abandon: watch::Sender<bool>,
    /// Each client's connection holds a receiver.
    pub connections: watch::Sender<()>,
}

impl Session {
    pub fn new(gate: Arc<State>, run: Run, options: Options, proxies: Proxies, is_nested: bool) -> Result<Self> {
        let (trust, roots) = trust::extend(&gate.authority.certificate(), &gate.folder)?;
        Ok(Self {
            gate,
            run,
            ignore: Ignore::new(&options.ignore, &options.ignore_headers),
            secret: Secret::new()?,
            outside: Arc::new(Outside::new(proxies, roots)?),
            trust,
            upstreams: Mutex::default(),
            hosts: Mutex::new(options.hosts.clone()),
            distrusted: Mutex::default(),
            report: Mutex::new(Report { is_nested, ..Report::default() }),
            notes: Mutex::new(Notes::new(options.ignore.clone())),
            options,
            abandon: watch::Sender::new(false),
            connections: watch::Sender::new(()),
        })
    }

    /// Returns what stands for its scheme and host in the URL that programs get.
    pub fn add_upstream(&self, variable: &str, url: Url) -> String {
        let mut upstreams = lock(&self.upstreams);
        let number =
            upstreams.iter().position(|(name, it)| name == variable && it.base_url == url).unwrap_or_else(|| {
                upstreams.push((variable.into(), Arc::new(Upstream::new(variable, url))));
                upstreams.len() - 1
            });
        format!("http://127.0.0.1:{}/{}/{number}", self.gate.port, self.secret.text)
    }

    pub fn upstream(&self, number: &str) -> Option<Arc<Upstream>> {
        Some(lock(&self.upstreams).get(number.parse::<usize>().ok()?)?.1.clone())
    }

    /// The variables of the upstreams.
    pub fn variables(&self) -> BTreeSet<String> {
        lock(&self.upstreams).iter().map(|(variable, _)| variable.clone()).collect()
    }

    /// The upstream with the longest base that a URL lies under, so that it has one key by any route.
    pub fn upstream_over(&self, url: &Url) -> Option<Arc<Upstream>> {
        let upstreams = lock(&self.upstreams);
        let above = upstreams.iter().filter_map(|(_, upstream)| Some((upstream.base.cover(url)?, upstream)));
        above.max_by_key(|(cover, upstream)| (*cover, upstream.is_model_api)).map(|(_, upstream)| upstream.clone())
    }

    /// Whether every request to this server is recorded.
    pub fn is_named(&self, address: &Address) -> bool {
        address.is_among(api::all(|api| api.hosts))
            || lock(&self.hosts).iter().any(|host| host.names(address))
            || (!self.run.mode().calls_out() && is_login_host(address) && !self.is_allowed(address))
    }

    pub fn has_upstream_at(&self, address: &Address) -> bool {
        lock(&self.upstreams).iter().any(|(_, upstream)| Host::from(Address::of(&upstream.base_url)).names(address))
    }

    /// Whether the proxy reads this server's TLS.
    pub fn reads(&self, address: &Address) -> bool {
        self.is_named(address) || self.has_upstream_at(address)
    }

    pub fn is_allowed(&self, address: &Address) -> bool {
        self.options.allow.iter().any(|host| host.names(address))
            || (self.run.mode().calls_out() && is_login_host(address))
    }

    /// Whether the user has allowed this very port, so that nothing sent there is taken for a model call.
    pub fn is_exempt(&self, address: &Address) -> bool {
        self.options.allow.iter().any(|host| host.port.is_some() && host.names(address))
    }

    /// Decides on traffic that the run will not see, and logs it. `was_wanted` says that the run
    /// would have recorded it if it could, so that even loopback is no excuse.
    pub fn let_pass(&self, address: &Address, was_wanted: bool) -> Result<(), String> {
        let outcome = if self.is_allowed(address) || (address.is_loopback() && !was_wanted) {
            None
        } else {
            Some(if self.run.mode().is_open() { Outcome::Unseen } else { Outcome::Refused })
        };
        let is_new = lock(&self.notes).add_host(address, outcome);
        if let Some(outcome) = outcome.filter(|_| is_new) {
            self.log_unseen(&address.to_string(), outcome);
        }
        if outcome != Some(Outcome::Refused) {
            return Ok(());
        }
        let mode = self.run.mode();
        let message = match was_wanted {
            true => format!("{mode} mode refused traffic to {address} that it cannot read; --allow lets it pass"),
            false => format!("{mode} mode refused a connection to {address}; record it with --host, or --allow it"),
        };
        if is_new {
            self.note_miss(&message);
        }
        Err(message)
    }

    /// Marks the run, so that it cannot show parity.
    pub fn log_unseen(&self, place: &str, outcome: Outcome) {
        let request = Request { kind: Kind::Http, name: place.into(), text: json!({"upstream": place}).to_string() };
        if let Err(error) = block_in_place(|| self.run.log(&request, 0, outcome, &Answer::default())) {
            self.note_problem(error.to_string());
        }
    }

    pub fn note_miss(&self, message: &str) {
        let misses = &mut lock(&self.report).misses;
        if misses.len() < KEPT_MESSAGES {
            self.options.on_problem.inspect(|tell| tell(misses.len(), message));
            misses.push(message.into());
        }
    }

    pub fn note_problem(&self, message: String) {
        let errors = &mut lock(&self.report).errors;
        if errors.len() < KEPT_MESSAGES && !errors.contains(&message) {
            self.options.on_problem.inspect(|tell| tell(errors.len(), &message));
            errors.push(message);
        }
    }

    pub fn note_error(&self, logged: Result<()>) {
        if let Err(error) = logged {
            self.note_problem(format!("an answer was passed on, but not stored: {error}"));
        }
    }
}

/// A login is no part of what a program does. It passes unread, unless the mode makes up its token.
fn is_login_host(address: &Address) -> bool {
    address.is_among(api::all(|api| api.login_hosts))
}
