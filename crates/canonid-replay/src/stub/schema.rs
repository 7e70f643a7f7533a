//! A value that satisfies a JSON schema.

use std::fmt::Write;

use canonid::{Id, Kind, Node};
use regex_syntax::hir::{Class, Hir, HirKind};

use super::Random;
use crate::http::with_json;

/// Once this many references are open, only what is required is written, so that recursion ends.
const GENEROUS_REFERENCES: usize = 4;
const MAX_LEVELS: usize = 200;
/// Bounds the work and the output for a schema that asks for huge or endless values.
const BUDGET: usize = 4 << 20;

/// JSON text that satisfies `schema`, with its `properties` in their order. The seed decides each
/// choice, and free text starts with `[stub`. The error says why there is no such value.
pub fn value_for_schema(schema: &[u8], seed: &Id) -> Result<String, String> {
    let build = |root: Node| {
        let random = Random::new(seed);
        Maker { root, seed: *seed, random, references: 0, levels: 0, budget: BUDGET }.value(&[root])
    };
    let value = with_json(schema, build).map_err(|error| error.to_string())?;
    value.ok_or_else(|| "the stub cannot build a value for this JSON schema".into())
}

struct Maker<'a> {
    root: Node<'a>,
    seed: Id,
    random: Random,
    references: usize,
    levels: usize,
    budget: usize,
}

/// Schemas that must all hold.
#[derive(Clone, Copy)]
struct Rules<'r, 'a>(&'r [Node<'a>]);

impl<'a> Rules<'_, 'a> {
    fn all(self, keyword: &str) -> impl Iterator<Item = Node<'a>> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn get(self, keyword: &str) -> Option<Node<'a>> {
        self.all(keyword).next()
    }

    fn count(self, keyword: &str) -> Option<usize> {
        self.get(keyword)?.as_u64()?.try_into().ok()
    }
}

impl<'a> Maker<'a> {
    fn spend(&mut self, cost: usize) -> Option<()> {
        self.budget = self.budget.saturating_sub(cost);
        (self.budget > 0).then_some(())
    }

    fn is_generous(&self) -> bool {
        self.references < GENEROUS_REFERENCES && self.budget > BUDGET / 2
    }

    fn value(&mut self, schemas: &[Node<'a>]) -> Option<String> {
        self.expand(schemas.to_vec(), 0)
    }

    /// Adds what `schemas[done..]` refer to, with one branch of each choice, and builds the value.
    fn expand(&mut self, mut schemas: Vec<Node<'a>>, done: usize) -> Option<String> {
        self.spend(16 + schemas.len()).filter(|()| self.levels < MAX_LEVELS)?;
        let Some(&schema) = schemas.get(done) else { return self.build(Rules(&schemas)) };
        let reference = schema.get("$ref");
        if let Some(reference) = reference {
            schemas.push(self.resolve(reference)?);
        }
        schemas.extend(schema.get("allOf").into_iter().flat_map(Node::items));
        let mut branches: Vec<_> =
            schema.get("anyOf").or(schema.get("oneOf")).into_iter().flat_map(Node::items).map(Some).collect();
        let first = self.random.below(branches.len());
        branches.rotate_left(first);
        let is_null = |branch: &Option<Node>| branch.and_then(|it| it.get("type")).is_some_and(|it| it.is_str("null"));
        // Next to a number, any string usually stands for that number as text, as in a decimal's schema.
        let is_any_string = |branch: &Option<Node>| branch.is_some_and(|it| it.as_bytes() == br#"{"type":"string"}"#);
        branches.sort_by_key(|branch| (is_null(branch) == self.is_generous(), is_any_string(branch)));
        if branches.is_empty() && schema.as_bool() != Some(false) {
            branches.push(None);
        }
        (self.levels, self.references) = (self.levels + 1, self.references + usize::from(reference.is_some()));
        let value = branches.iter().find_map(|branch| self.expand([&schemas, branch.as_slice()].concat(), done + 1));
        (self.levels, self.references) = (self.levels - 1, self.references - usize::from(reference.is_some()));
        value
    }

    fn resolve(&self, reference: Node) -> Option<Node<'a>> {
        reference.as_str()?.strip_prefix('#')?.split('/').skip(1).try_fold(self.root, |node, step| {
            node.get(&step.replace("~1", "/").replace("~0", "~")).or_else(|| node.items().nth(step.parse().ok()?))
        })
    }

    fn build(&mut self, rules: Rules<'_, 'a>) -> Option<String> {
        let listed: Vec<_> = rules.all("const").chain(rules.get("enum").into_iter().flat_map(Node::items)).collect();
        if !listed.is_empty() {
            let value = listed[if rules.get("const").is_some() { 0 } else { self.random.below(listed.len()) }];
            return self.spend(value.as_bytes().len()).map(|()| value.to_string());
        }
        let mut types: Vec<_> =
            rules.all("type").flat_map(|it| it.items().chain([it])).filter_map(Node::as_str).collect();
        types.sort_by_key(|name| (name == "null") == self.is_generous());
        let implied = [("properties", "object"), ("items", "array"), ("minimum", "number"), ("maximum", "number")];
        let implied = implied.iter().find(|(keyword, _)| rules.get(keyword).is_some()).map_or("string", |it| it.1);
        match types.first().map_or(implied, |name| name) {
            "null" => Some("null".into()),
            "boolean" => Some((self.random.below(2) == 1).to_string()),
            "integer" => self.number(rules, true),
            "number" => self.number(rules, false),
            "array" => self.array(rules),
            "object" => self.object(rules),
            _ => serde_json::to_string(&self.string(rules)?).ok(),
        }
    }

    fn object(&mut self, rules: Rules<'_, 'a>) -> Option<String> {
        let required: Vec<_> = rules.all("required").flat_map(Node::items).collect();
        let declared: Vec<_> = rules.all("properties").flat_map(Node::members).collect();
        let (mut names, mut members) = (Vec::new(), Vec::new());
        for name in declared.iter().map(|(name, _)| *name).chain(required.iter().copied()) {
            self.spend(name.as_bytes().len() + declared.len() / 16)?;
            let is_required = required.contains(&name);
            if names.contains(&name) || !(is_required || self.is_generous()) {
                continue;
            }
            names.push(name);
            let schemas: Vec<_> = declared.iter().filter(|it| it.0 == name).map(|it| it.1).collect();
            match self.value(&schemas) {
                Some(value) => members.push(format!("{name}:{value}")),
                None if is_required => return None,
                None => {}
            }
        }
        let others: Vec<_> = rules.all("additionalProperties").collect();
        for index in members.len()..rules.count("minProperties").unwrap_or(0) {
            members.push(format!("\"stub{index}\":{}", self.value(&others)?));
        }
        Some(format!("{{{}}}", members.join(",")))
    }

    fn array(&mut self, rules: Rules<'_, 'a>) -> Option<String> {
        let prefix: Vec<_> =
            rules.get("prefixItems").or(rules.get("items")).into_iter().flat_map(Node::items).collect();
        let rest: Vec<_> = rules.all("items").filter(|items| items.kind() != Kind::Array).collect();
        let least = rules.count("minItems").unwrap_or(0).max(prefix.len());
        let length = least.max(self.is_generous().into()).min(rules.count("maxItems").unwrap_or(usize::MAX));
        let is_unique = rules.get("uniqueItems").and_then(Node::as_bool) == Some(true);
        let mut items = Vec::new();
        while items.len() < length {
            self.spend(if is_unique { items.len() / 16 } else { 0 })?;
            match self.value(prefix.get(items.len()).map_or(&rest, std::slice::from_ref)) {
                Some(item) if is_unique && items.contains(&item) => {}
                Some(item) => items.push(item),
                None if items.len() < least => return None,
                None => break,
            }
        }
        Some(format!("[{}]", items.join(",")))
    }

    fn number(&mut self, rules: Rules, is_integer: bool) -> Option<String> {
        let bounds = |keyword| rules.all(keyword).filter_map(Node::as_f64);
        let ends = |closed, open, pick: fn(f64, f64) -> f64| bounds(closed).chain(bounds(open)).reduce(pick);
        let step = bounds("multipleOf").next().or(is_integer.then_some(1.0));
        let span = step.map_or(1.0, |step| step * 10.0);
        let (low, high) =
            match (ends("minimum", "exclusiveMinimum", f64::max), ends("maximum", "exclusiveMaximum", f64::min)) {
                (Some(low), Some(high)) => (low, high),
                (Some(low), None) => (low, low + span),
                (None, Some(high)) => (if high > span { 0.0 } else { high - span }, high),
                (None, None) => (0.0, span),
            };
        // A power of two keeps multiples exact and short.
        let step = step.unwrap_or_else(|| ((high - low) / 16.0).log2().floor().exp2().min(1.0));
        let is_excluded = |value| bounds("exclusiveMinimum").chain(bounds("exclusiveMaximum")).any(|end| end == value);
        let (first, last) = ((low / step).ceil(), (high / step).floor());
        let start = self.random.below(1000);
        let choices = (last - first + 1.0).clamp(1.0, 1000.0);
        let candidates = (start..start + 1000).map(|index| (first + index as f64 % choices) * step).chain([low]);
        let is_valid = |value: &f64| (low..=high).contains(value) && (!is_integer || value.fract() == 0.0);
        let value = candidates.filter(is_valid).find(|&value| !is_excluded(value))? + 0.0;
        Some(if is_integer { format!("{value}") } else { format!("{value:?}") })
    }

    fn string(&mut self, rules: Rules) -> Option<String> {
        let (least, most) = (rules.count("minLength").unwrap_or(0), rules.count("maxLength").unwrap_or(usize::MAX));
        self.spend(least)?;
        let number = self.random.below(1 << 16);
        let tag = format!("{:.8}{number:04x}", self.seed);
        Some(match (rules.get("format").and_then(Node::as_str).as_deref(), rules.get("pattern")) {
            (Some("date-time"), _) => "2000-01-01T00:00:00Z".into(),
            (Some("date"), _) => "2000-01-01".into(),
            (Some("time"), _) => "00:00:00Z".into(),
            (Some("duration"), _) => "PT1S".into(),
            (Some("email"), _) => format!("stub-{tag}@example.com"),
            (Some("hostname"), _) => format!("stub-{tag}.example.com"),
            (Some("uri" | "url" | "uri-reference"), _) => format!("https://example.com/stub-{tag}"),
            (Some("ipv4"), _) => "192.0.2.1".into(),
            (Some("ipv6"), _) => "2001:db8::1".into(),
            (Some("uuid" | "uuid4"), _) => format!("00000000-0000-4000-8000-{tag}"),
            (_, Some(pattern)) => {
                // Look-around is not supported; digits suit the commonest such pattern, a decimal's.
                let Ok(pattern) = regex_syntax::parse(&pattern.as_str()?) else {
                    return Some("0".repeat(least.max(1)));
                };
                let mut texts = [1, least, least.div_ceil(2), 0].into_iter().filter_map(|repeats| {
                    let mut text = String::new();
                    self.matching(&pattern, repeats.try_into().ok()?, &mut text).map(|()| text)
                });
                texts.find(|text| (least..=most).contains(&text.chars().count()))?
            }
            _ => format!("[stub {tag}]").chars().chain(std::iter::repeat('.')).take(least.max(19).min(most)).collect(),
        })
    }

    fn matching(&mut self, pattern: &Hir, repeats: u32, out: &mut String) -> Option<()> {
        self.spend(1)?;
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => Some(()),
            HirKind::Literal(literal) => {
                self.spend(literal.0.len()).and(out.write_str(str::from_utf8(&literal.0).ok()?).ok())
            }
            HirKind::Class(Class::Unicode(class)) => {
                let has = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
                out.write_char("s0S ".chars().find(has).or(class.iter().next().map(|range| range.start()))?).ok()
            }
            HirKind::Class(Class::Bytes(class)) => out.write_char(class.iter().next()?.start().into()).ok(),
            HirKind::Repetition(repetition) => (0..repeats.clamp(repetition.min, repetition.max.unwrap_or(u32::MAX)))
                .try_for_each(|_| self.matching(&repetition.sub, repeats, out)),
            HirKind::Capture(capture) => self.matching(&capture.sub, repeats, out),
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.matching(part, repeats, out)),
            HirKind::Alternation(branches) => {
                let branch = self.random.below(branches.len());
                self.matching(&branches[branch], repeats, out)
            }
        }
    }
}
