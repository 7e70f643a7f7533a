//! serde hands over an array's floats one by one, and the writer is faster on several at once.

use crate::{Result, Writer, writer::digits::is_common};

#[derive(Default)]
pub(super) struct FloatRun {
    values: [f64; 8],
    count: usize,
}

impl FloatRun {
    #[inline]
    pub fn flush(&mut self, writer: &mut Writer) -> Result<()> {
        if self.count == 0 { Ok(()) } else { self.write(writer) }
    }

    #[inline(never)]
    fn write(&mut self, writer: &mut Writer) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        if count == self.values.len() && writer.try_floats(&self.values)? {
            return Ok(());
        }
        self.values[..count].iter().try_for_each(|&value| writer.float(value))
    }
}

/// A writer that can be reached only by first writing the floats that wait for it.
pub(super) struct Target<'a> {
    writer: &'a mut Writer,
    run: Option<&'a mut FloatRun>,
}

impl<'a> Target<'a> {
    #[inline]
    pub fn new(writer: &'a mut Writer, run: Option<&'a mut FloatRun>) -> Self {
        Self { writer, run }
    }

    #[inline]
    pub fn has_tags(&self) -> bool {
        self.writer.profile() == crate::Profile::Digest
    }

    #[inline]
    pub fn writer(self) -> Result<&'a mut Writer> {
        self.run.map_or(Ok(()), |run| run.flush(self.writer))?;
        Ok(self.writer)
    }

    /// Only a float that cannot be refused may wait, so that a refusal has the right path.
    #[inline]
    pub fn float(mut self, value: f64) -> Result<()> {
        let Some(run) = self.run.as_mut().filter(|_| is_common(value)) else { return self.writer()?.float(value) };
        run.values[run.count] = value;
        run.count += 1;
        if run.count == run.values.len() { run.write(self.writer) } else { Ok(()) }
    }
}
