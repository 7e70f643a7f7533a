//! The work on each row, whatever its format: from calls on a writer to what the job needs.

use canonid::{Batch, ErrorKind, Kind, Node, Path, Profile, Segment, Writer};

use crate::{
    Key, Splitter,
    chunk::{Chunk, Fault, Found, Span, Texts},
    error::invalid,
    key::{self, Detail, Keyer, stand_in},
    words::{TextUse, TextWorker},
};

/// How many rows [`Detail::Sampled`] looks at in a file's first chunk, and in each later one.
const FIRST_SAMPLED_ROWS: usize = 1024;
const LATER_SAMPLED_ROWS: usize = 2;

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
    /// Where each row has a label, whose ID the job needs.
    pub label: Option<&'a Path>,
    /// Whether the job looks at the rows themselves when their turn comes, as it does to write them.
    pub keeps_rows: bool,
    /// Whether the rows of a CSV or a table are to be written as JSON.
    pub converts_rows: bool,
    pub sets_faults_aside: bool,
}

/// What is made of each key.
#[derive(Clone, Copy)]
pub(crate) enum Product<'a> {
    Id,
    Text,
    /// The ID that gives its position in a split.
    Position(&'a Splitter),
    Words(TextUse<'a>),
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
            label: None,
            keeps_rows: false,
            converts_rows: false,
            sets_faults_aside: false,
        }
    }

    /// Which of a table's columns have to be looked at. If the key names one that is not there,
    /// all are, so that the message can suggest another.
    pub fn columns(&self, names: &[&str]) -> Vec<usize> {
        let fields = self.key.fields().and_then(|mut fields| {
            if let Some(label) = self.label {
                let Some(Segment::Key(field)) = label.0.first() else { return None };
                fields.push(field);
            }
            let needs_all = self.row_facts != RowFacts::None || self.sets_faults_aside || self.converts_rows;
            (!needs_all && fields.iter().all(|field| names.contains(field))).then_some(fields)
        });
        (0..names.len()).filter(|&at| fields.as_ref().is_none_or(|fields| fields.contains(&names[at]))).collect()
    }

    /// Whether the answer depends on every field of a row.
    pub fn compares_whole_rows(&self) -> bool {
        self.key.paths.is_empty() && !matches!(self.product, Product::Words(text_use) if !text_use.compares_rows())
    }

    /// Whether a row may hold NaN or an infinity, where that gets no ID.
    pub fn allows_stand_ins(&self) -> bool {
        !self.key.is_whole_row() || matches!(self.product, Product::Words(_))
    }

    /// Whether only the hash of each key is needed, with no look at its text.
    fn only_hashes(&self) -> bool {
        matches!(self.product, Product::Id)
            && self.row_facts == RowFacts::None
            && matches!(self.types, Detail::None | Detail::Sampled)
            && self.new_field.is_none()
            && self.label.is_none()
    }

    /// The field that is the key as it stands, if nothing else is needed of the row.
    pub fn lone_field(&self) -> Option<&'a str> {
        let Key { paths, ignore, normalize } = self.key;
        let [Path(segments)] = &paths[..] else { return None };
        let [Segment::Key(name)] = &segments[..] else { return None };
        let is_as_it_stands = ignore.is_empty() && *normalize == Default::default();
        (is_as_it_stands && self.only_hashes() && !self.converts_rows).then_some(name)
    }
}

/// One thread's reusable state. A format's reader calls [`Self::identify`] for each row, and then
/// [`Self::accept`] or [`Self::reject`].
pub(crate) struct Identifier<'a> {
    pub plan: Plan<'a>,
    pub found: Found,
    /// Whether the rows may hold stand-ins for NaN and the infinities, which a key must not.
    pub has_stand_ins: bool,
    /// If rows are converted: for each column, its place among the row's sorted members.
    member_order: Option<Vec<usize>>,
    sampled_rows: usize,
    is_direct: bool,
    label: Vec<u8>,
    labels: Batch,
    writer: Writer,
    keyer: Keyer,
    text: TextWorker<'a>,
    keys: Batch,
    rows: Batch,
}

impl<'a> Identifier<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        Self {
            plan,
            found: Found::default(),
            has_stand_ins: false,
            member_order: None,
            sampled_rows: 0,
            is_direct: false,
            label: Vec::new(),
            labels: Batch::new(plan.profile),
            writer: Writer::new(plan.profile),
            keyer: Keyer::new(plan.key.clone(), plan.profile),
            text: TextWorker::default(),
            keys: Batch::new(plan.profile),
            rows: Batch::new(plan.profile),
        }
    }

    /// Fills the chunk's `found` with the rows that `read` passes on.
    pub fn fill(&mut self, chunk: &mut Chunk, read: impl FnOnce(&Chunk, &mut Self)) {
        std::mem::swap(&mut self.found, &mut chunk.found);
        self.found.clear();
        self.text.start_chunk(chunk.part);
        (self.has_stand_ins, self.member_order) = (false, None);
        self.is_direct = self.plan.key.is_whole_row() && self.plan.only_hashes();
        self.sampled_rows = match self.plan.types {
            Detail::Sampled if chunk.is_first => FIRST_SAMPLED_ROWS,
            Detail::Sampled => LATER_SAMPLED_ROWS,
            _ => 0,
        };
        read(chunk, self);
        self.keys.drain_into(&mut self.found.ids);
        self.rows.drain_into(&mut self.found.row_ids);
        self.labels.drain_into(&mut self.found.labels);
        self.found.ignore_use = self.keyer.take_ignore_use();
        std::mem::swap(&mut self.found, &mut chunk.found);
    }

    /// A reader of columns calls this before the rows, so that their JSON can have the columns' order.
    pub fn expect_columns(&mut self, names: &[&str]) {
        if self.plan.converts_rows {
            let mut order = vec![0; names.len()];
            // A repeated name is an error in every row.
            if let Ok(shape) = canonid::Shape::new(self.plan.profile, names.iter().copied()) {
                shape.order().enumerate().for_each(|(place, column)| order[column] = place);
            }
            (self.member_order, self.is_direct) = (Some(order), false);
        }
    }

    #[inline]
    pub fn is_sampling(&self) -> bool {
        self.found.spans.len() < self.sampled_rows
    }

    /// In place of [`Self::identify`], for the value of [`Plan::lone_field`] in a row that is not sampled.
    #[inline]
    pub fn identify_key(&mut self, write: impl FnOnce(&mut Writer) -> canonid::Result<()>) -> canonid::Result<()> {
        self.keys.push(write)
    }

    /// Identifies the JSON value that starts `text`. `check_end` is given its length, and may refuse what follows.
    #[inline]
    pub fn identify_json(
        &mut self,
        text: &str,
        mut check_end: impl FnMut(usize) -> canonid::Result<()>,
    ) -> canonid::Result<()> {
        match self.identify(|writer| check_end(writer.json_prefix(text)?)) {
            Err(error) if *error.kind() == ErrorKind::NotFinite && self.plan.allows_stand_ins() => {
                self.identify_with_stand_ins(text, &mut check_end, error)
            }
            outcome => outcome,
        }
    }

    #[cold]
    fn identify_with_stand_ins(
        &mut self,
        text: &str,
        check_end: &mut dyn FnMut(usize) -> canonid::Result<()>,
        error: canonid::Error,
    ) -> canonid::Result<()> {
        let (row, length) = stand_in::canonical_text(text, self.plan.profile).map_err(|e| e.at(error.position()))?;
        check_end(length)?;
        self.has_stand_ins = true;
        let outcome = self.identify(|writer| writer.node(Node::new(row.as_bytes())));
        self.has_stand_ins = false;
        outcome.map_err(|later| {
            if *later.kind() == ErrorKind::NotFinite && later.path() == error.path() { error } else { later }
        })
    }

    /// After an error nothing has been recorded.
    #[inline]
    pub fn identify(&mut self, write: impl FnOnce(&mut Writer) -> canonid::Result<()>) -> canonid::Result<()> {
        let is_sampling = self.is_sampling();
        if self.is_direct && !is_sampling {
            return self.keys.push(write);
        }
        let Self { plan, found, .. } = self;
        let whole = self.writer.text(write)?;
        if let Some(name) = plan.new_field {
            check_room(whole, name)?;
        }
        let keyed = self.keyer.apply(whole)?;
        if self.has_stand_ins && !matches!(plan.product, Product::Words(_)) {
            stand_in::refuse(keyed.key, &plan.key.paths)?;
        }
        if let Some(path) = plan.label {
            self.label.clear();
            key::pick(whole, path, &mut self.label)?;
            stand_in::refuse(Node::new(&self.label), std::slice::from_ref(path))?;
        }
        if self.member_order.is_some() && memchr::memchr(b'<', whole.as_bytes()).is_some() {
            stand_in::refuse_extensions(whole, &not_json)?;
        }
        match plan.product {
            Product::Id => self.keys.push(|writer| writer.node(keyed.key))?,
            Product::Text => found.texts.push_line(keyed.key),
            Product::Words(text_use) => {
                self.text.add(text_use, (keyed.key, &plan.key.paths), found.spans.len(), &mut found.text)?;
            }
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
        if plan.label.is_some() {
            self.labels.push(|writer| writer.node(Node::new(&self.label)))?;
        }
        if let Some(order) = &self.member_order {
            push_json_line(whole, order, &mut found.json);
        }
        if plan.types != Detail::None {
            let detail = if is_sampling { Detail::Nested } else { plan.types };
            found.types.record(keyed.key, plan.key.paths.len(), detail, found.spans.len());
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

fn push_json_line(row: Node, order: &[usize], lines: &mut Texts) {
    let members: Vec<_> = row.members().collect();
    lines.bytes.push(b'{');
    for (name, value) in order.iter().filter_map(|&place| members.get(place)) {
        [name.as_bytes(), b":", value.as_bytes(), b","].iter().for_each(|part| lines.bytes.extend_from_slice(part));
    }
    lines.bytes.pop_if(|last| *last == b',');
    lines.bytes.extend_from_slice(b"}\n");
    lines.end();
}

fn not_json(type_name: &str) -> Option<canonid::Error> {
    let value =
        if type_name == stand_in::NAME { "NaN or Infinity".into() } else { format!("a value of type {type_name}") };
    Some(invalid(format!("JSON cannot hold {value}; keep the file's own format, or convert this column first")))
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
