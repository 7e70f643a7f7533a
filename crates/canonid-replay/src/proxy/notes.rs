//! What the user should hear when a proxy stops.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use canonid::{Path, Quoted, Segment};

use super::hosts::Address;
use crate::{
    Mode, Outcome, Request, Run,
    api::APIS,
    http::{
        Keyed, Policy, body,
        inspect::{Conclusion, Verdict},
    },
};

/// How many calls are searched for what keeps them all from hitting.
const EXAMINED: usize = 3;
const MAX_EXAMINED_BYTES: usize = 1 << 20;
/// How many names one note lists.
const LISTED: usize = 20;

#[derive(Default)]
pub(super) struct Notes {
    /// The paths to ignore, each with whether a request had it.
    ignored: Vec<(Path, bool)>,
    has_requests: bool,
    hosts: BTreeSet<(Option<Outcome>, Address)>,
    /// For each model that was asked for, the models behind its hits and behind its fresh answers.
    models: BTreeMap<String, [BTreeSet<String>; 2]>,
    hits: usize,
    latest_calls: VecDeque<Request>,
    replay_only: usize,
    others: BTreeSet<String>,
}

impl Notes {
    pub fn new(ignored: Vec<Path>) -> Self {
        Self { ignored: ignored.into_iter().map(|path| (path, false)).collect(), ..Self::default() }
    }

    /// Says whether it is new.
    pub fn add(&mut self, note: String) -> bool {
        self.others.insert(note)
    }

    /// Says whether it is new. Traffic that needs no entry in the log has no outcome.
    pub fn add_host(&mut self, address: &Address, outcome: Option<Outcome>) -> bool {
        self.hosts.insert((outcome, address.clone()))
    }

    pub fn add_request(&mut self, keyed: &Keyed) {
        self.has_requests = true;
        self.ignored.iter_mut().zip(&keyed.ignored).for_each(|((_, is_used), found)| *is_used |= found);
    }

    pub fn add_hit(&mut self, keyed: &Keyed, conclusion: Conclusion) {
        self.hits += 1;
        self.add_model(keyed, conclusion.model, 0);
    }

    pub fn add_call(&mut self, keyed: Keyed, answer: &crate::Answer, conclusion: Conclusion) {
        self.others.extend(APIS.iter().filter_map(|api| (api.remedy)(&keyed.request, answer)).map(Into::into));
        if keyed.policy >= Policy::Stateful || conclusion.verdict == Verdict::Failure {
            return;
        }
        self.replay_only += usize::from(conclusion.verdict == Verdict::ReplayOnly);
        self.add_model(&keyed, conclusion.model, 1);
        if keyed.request.text.len() <= MAX_EXAMINED_BYTES {
            self.latest_calls.push_front(keyed.request);
            self.latest_calls.truncate(EXAMINED);
        }
    }

    fn add_model(&mut self, keyed: &Keyed, answering: Option<String>, side: usize) {
        let asked = keyed.model.as_ref().unwrap_or(&keyed.request.name);
        self.models.entry(asked.clone()).or_default()[side].extend(answering);
    }

    pub fn finish(&self, run: &Run) -> Vec<String> {
        let mut notes = Vec::new();
        let unused = self.ignored.iter().filter(|(_, is_used)| self.has_requests && !is_used);
        notes.extend(unused.map(|(path, _)| format!("--ignore {path} matched nothing in any request")));
        let hosts =
            |wanted| listed(self.hosts.iter().filter(|(outcome, _)| *outcome == wanted).map(|it| it.1.to_string()));
        notes.extend(hosts(None).map(|hosts| format!("passed on unseen, as loopback or allowed: {hosts}")));
        notes.extend(hosts(Some(Outcome::Unseen)).map(|hosts| {
            format!("passed on unseen: {hosts}; a replay or a comparison needs each named with --host or --allow")
        }));
        for (asked, [stored, fresh]) in self.models.iter().filter(|(_, [stored, fresh])| stored != fresh) {
            let names = |models: &BTreeSet<String>| listed(models.iter().map(|name| Quoted::short(name).to_string()));
            if let Some((stored, fresh)) = names(stored).zip(names(fresh)) {
                let asked = Quoted::short(asked);
                notes.push(format!(
                    "for {asked}, hits came from {stored} and fresh answers from {fresh}; --mode record renews them all"
                ));
            }
        }
        if self.replay_only > 0 {
            let count = self.replay_only;
            notes.push(format!(
                "answers that were blocked or did not end normally, and are kept for replay only: {count}"
            ));
        }
        if self.hits == 0 && run.mode() != Mode::Record {
            notes.extend(self.common_difference(run).as_deref().map(explain_misses));
        }
        notes.extend(self.others.iter().cloned());
        notes
    }

    /// The one or two paths at which each of the latest calls differs from its nearest earlier recording.
    fn common_difference(&self, run: &Run) -> Option<Vec<Path>> {
        let mut paths = self.latest_calls.iter().map(|request| {
            let differences = run.nearest_before(request).map(|miss| miss.differences).unwrap_or_default();
            Vec::from_iter(differences.into_iter().map(|difference| difference.path))
        });
        paths.next().filter(|first| matches!(first.len(), 1 | 2) && paths.all(|other| other == *first))
    }
}

fn explain_misses(paths: &[Path]) -> String {
    let flag = |path: &Path| match &path.0[..] {
        [Segment::Key(root), Segment::Key(name)] if root == "headers" => Some(format!("--ignore-header {name}")),
        // Another prompt or model is another question.
        [_, Segment::Key(name), ..] if name == "model" || body::CONTENT.contains(&&**name) => None,
        [_, _, ..] => Some(format!("--ignore '{}'", path.shortened())),
        _ => None,
    };
    let places = Vec::from_iter(paths.iter().map(Path::shortened)).join(" and ");
    let flags = paths.iter().map(flag).collect::<Option<Vec<_>>>();
    let remedy = flags.map(|flags| format!("; if that cannot change the answer, add {}", flags.join(" ")));
    format!("nothing hit: the calls differ from earlier recordings only at {places}{}", remedy.unwrap_or_default())
}

fn listed(names: impl Iterator<Item = String>) -> Option<String> {
    let mut names = Vec::from_iter(names);
    if let Some(more @ 1..) = names.len().checked_sub(LISTED) {
        names.splice(LISTED.., [format!("and {more} more")]);
    }
    (!names.is_empty()).then(|| names.join(", "))
}
