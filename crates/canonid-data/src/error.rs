//! Why a job stopped.

use std::{fmt, io};

use crate::FileName;

/// A result whose error stops a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A row of a file is malformed, has no ID, or lacks its key.
    #[error(transparent)]
    Row(Box<RowError>),
    /// A value, or a row of a table, has no ID or lacks its key.
    #[error(transparent)]
    Value(#[from] canonid::Error),
    /// The settings or the inputs as a whole allow no right answer. The text names the remedy.
    #[error("{0}")]
    Refused(String),
    /// Reading or writing failed.
    #[error("{file}")]
    Io {
        /// The file, as messages name it.
        file: String,
        /// What went wrong.
        source: io::Error,
    },
    /// An Arrow stream failed.
    #[error(transparent)]
    Arrow(#[from] arrow_schema::ArrowError),
}

impl Error {
    pub(crate) fn in_file(file: &FileName, problem: impl fmt::Display) -> Self {
        Self::Refused(format!("{file}: {problem}"))
    }

    pub(crate) fn io<E: Into<io::Error>>(file: &(impl fmt::Display + ?Sized)) -> impl Fn(E) -> Self {
        move |source| Self::Io { file: file.to_string(), source: source.into() }
    }
}

/// A bad row and its place.
#[derive(Debug)]
pub struct RowError {
    /// The file.
    pub file: FileName,
    /// The line of the fault, from 1, in a text file.
    pub line: Option<u64>,
    /// The character in that line, from 1, where it is known.
    pub column: Option<usize>,
    /// The row, from 1, in a format whose rows need not start on new lines.
    pub row: Option<u64>,
    /// The problem and its path.
    pub cause: canonid::Error,
    /// A setting that would make the file readable, if one is likely to.
    pub hint: Option<&'static str>,
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.file)?;
        let column = self.column.map(|column| column as u64);
        for (unit, number) in [("line", self.line), ("column", column), ("row", self.row)] {
            number.map_or(Ok(()), |number| write!(f, "{unit} {number}, "))?;
        }
        write!(f, "at {}: {}", self.cause.path().shortened(), self.cause.kind())?;
        self.hint.map_or(Ok(()), |hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for RowError {}

/// A problem with one row, in the engine's error type so that it can carry a path.
#[cold]
pub(crate) fn invalid(problem: impl Into<String>) -> canonid::Error {
    canonid::ErrorKind::Invalid(problem.into()).into()
}

/// Users' names as a list for a message.
pub(crate) fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const MOST: usize = 12;
    let mut shown: Vec<_> =
        names.into_iter().take(MOST + 1).map(|name| canonid::Quoted::short(name.as_ref()).to_string()).collect();
    if let Some(rest) = shown.get_mut(MOST) {
        *rest = "...".into();
    }
    shown.join(", ")
}
