//! The order of the writes to each server, since a refund after a close is not one before it.

use std::collections::BTreeMap;

use canonid::Id;

use crate::{Entry, Kind, Request, api::Endpoint, http::at};

/// The server that a request writes to, unless it is a read, a model call or a function's call.
pub(super) fn server_written_by(request: &Request) -> Option<String> {
    let node = (request.kind == Kind::Http).then(|| request.node())?;
    let method = node.get("method")?.as_str().filter(|method| !["GET", "HEAD", "OPTIONS"].contains(&&**method))?;
    let path = node.get("path")?.as_str()?;
    let names_model = || [["body", "model"], ["parts", "model"]].iter().any(|keys| at(node, keys).is_some());
    match Endpoint::find(&method, &path) {
        Some((endpoint, _)) if endpoint.is_unmistakable || names_model() => None,
        _ => Some(node.get("upstream")?.as_str()?.into()),
    }
}

/// For each server, the writes of both runs in the order in which they ended.
#[derive(Default)]
pub(super) struct Writes(BTreeMap<String, [Vec<Entry>; 2]>);

impl Writes {
    pub fn add(&mut self, server: String, side: usize, write: Entry) {
        self.0.entry(server).or_default()[side].push(write);
    }

    /// For each server that got the same writes in another order, the first two that stand in each other's place.
    pub fn reordered(self) -> Vec<[Entry; 2]> {
        let sorted_keys = |writes: &Vec<Entry>| {
            let mut keys: Vec<Id> = writes.iter().map(|write| write.key).collect();
            keys.sort_unstable();
            keys
        };
        let alike = self.0.into_values().filter(|[legacy, new]| sorted_keys(legacy) == sorted_keys(new));
        alike
            .filter_map(|[legacy, new]| legacy.into_iter().zip(new).find(|(a, b)| a.key != b.key).map(Into::into))
            .collect()
    }
}
