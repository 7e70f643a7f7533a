//! The work on each row, whatever its format: from calls on a writer to what the job needs.

use canonid::{Batch, Kind, Node, Profile, Writer};

use crate::{
    Key, Splitter, arrow,
    chunk::{Fault, Found, Span},
    error::invalid,
    key::{Detail, Keyer},
};

/// What a job needs to know of each row.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub key: &'a Key,
    pub profile: Profile,
    pub product: Product<'a>,
    pub row_facts: RowFacts,
    pub types: Detail,
    /// The field that the job will add, which each row must have room for.
    pub new_field: Option<&'a str>,
    /// Whether the job writes rows out.
    pub keeps_rows: bool,
    pub sets_faults_aside: bool,
}

/// What is made of each key.
#[derive(Clone, Copy)]
pub(crate) enum Product<'a> {
    Id,
    Text,
    /// The ID that gives its position in a split.
    Position(&'a Splitter),
}

/// What is kept about the row around each key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowFacts {
    None,
    /// A short hash, good for counting differences.
    Fingerprint,
    IdAndText,
}

impl<'a> Plan<'a> {
    /// Only the content ID of each key.
    pub fn new(key: &'a Key) -> Self {
        Self {
            key,
            profile: Profile::Content,
            product: Product::Id,
            row_facts: RowFacts::None,
            types: Detail::None,
            new_field: None,
            keeps_rows: false,
            sets_faults_aside: false,
        }
    }

    /// Which of a table's columns have to be looked at. If the key names one that is not there,
    /// all are, so that the message can suggest another.
    pub fn columns(&self, names: &[&str]) -> Vec<usize> {
        let fields = self.key.fields().filter(|fields| {
            self.row_facts == RowFacts::None
                && !self.sets_faults_aside
                && fields.iter().all(|field| names.contains(field))
        });
        (0..names.len()).filter(|&at| fields.as_ref().is_none_or(|fields| fields.contains(&names[at]))).collect()
    }

    /// Whether a row can go straight into the hash, with no look at its text.
    pub fn is_direct(&self) -> bool {
        self.key.is_whole_row()
            && matches!(self.product, Product::Id)
            && self.row_facts == RowFacts::None
            && self.types == Detail::None
            && self.new_field.is_none()
    }
}

/// One thread's reusable state. A format's reader calls [`Self::identify`] for each row, and then
/// [`Self::accept`] or [`Self::reject`].
pub(crate) struct Identifier<'a> {
    pub plan: Plan<'a>,
    pub found: Found,
    /// Whether the rows may hold stand-ins for NaN and the infinities, which a key must not.
    pub has_stand_ins: bool,
    is_direct: bool,
    writer: Writer,
    keyer: Keyer,
    keys: Batch,
    rows: Batch,
}

impl<'a> Identifier<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        Self {
            plan,
            found: Found::default(),
            has_stand_ins: false,
            is_direct: plan.is_direct(),
            writer: Writer::new(plan.profile),
            keyer: Keyer::new(plan.key.clone(), plan.profile),
            keys: Batch::new(plan.profile),
            rows: Batch::new(plan.profile),
        }
    }

    /// Fills `found` with the rows that `read` passes on.
    pub fn fill(&mut self, found: &mut Found, read: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.found, found);
        self.found.clear();
        self.has_stand_ins = false;
        read(self);
        self.keys.drain_into(&mut self.found.ids);
        self.rows.drain_into(&mut self.found.row_ids);
        self.found.ignore_use = self.keyer.take_ignore_use();
        std::mem::swap(&mut self.found, found);
    }

    /// After an error nothing has been recorded.
    #[inline]
    pub fn identify(&mut self, write: impl FnOnce(&mut Writer) -> canonid::Result<()>) -> canonid::Result<()> {
        if self.is_direct {
            return self.keys.push(write);
        }
        let Self { plan, found, .. } = self;
        let whole = self.writer.text(write)?;
        if let Some(name) = plan.new_field {
            check_room(whole, name)?;
        }
        let keyed = self.keyer.apply(whole)?;
        if self.has_stand_ins {
            arrow::refuse_stand_ins(keyed.key, &plan.key.paths)?;
        }
        match plan.product {
            Product::Id => self.keys.push(|writer| writer.node(keyed.key))?,
            Product::Text => found.texts.push_line(keyed.key),
            Product::Position(splitter) => {
                self.keys.push(|writer| splitter.wrap(writer, |writer| writer.node(keyed.key)))?;
            }
        }
        match plan.row_facts {
            RowFacts::None => {}
            RowFacts::Fingerprint => found.fingerprints.push(twox_hash::XxHash3_64::oneshot(keyed.row.as_bytes())),
            RowFacts::IdAndText => {
                // The row has passed the writer's limits once, so this cannot fail after the key went in.
                self.rows.push(|writer| writer.node(keyed.row))?;
                found.texts.push_line(keyed.row);
                if self.rows.is_full() {
                    self.rows.drain_into(&mut found.row_ids);
                }
            }
        }
        if plan.types != Detail::None {
            found.types.record(keyed.key, plan.key.paths.len(), plan.types, found.spans.len());
        }
        Ok(())
    }

    /// The span of the next row.
    #[inline]
    pub fn span(&self, start: usize, end: usize, line: u32) -> Span {
        Span { start: start as u32, end: end as u32, line, row: self.found.rows() }
    }

    #[inline]
    pub fn accept(&mut self, span: Span) {
        self.found.spans.push(span);
        if self.keys.is_full() {
            self.keys.drain_into(&mut self.found.ids);
        }
    }

    /// Returns whether to go on with the next row.
    #[cold]
    pub fn reject(&mut self, fault: Fault) -> bool {
        let goes_on = self.plan.sets_faults_aside && !fault.is_fatal;
        self.found.faults.push(fault);
        goes_on
    }
}

impl Fault {
    pub fn new(span: Span, cause: canonid::Error) -> Self {
        Self { span, line: span.line, column: None, cause, is_fatal: false, text: None }
    }
}

fn check_room(row: Node, name: &str) -> canonid::Result<()> {
    if row.kind() != Kind::Object {
        Err(invalid(format!("--add-field needs an object, and this row is of type {}", row.type_name())))
    } else if row.get(name).is_some() {
        Err(invalid("the row has this field already; give --add-field another name").under_key(name))
    } else {
        Ok(())
    }
}
