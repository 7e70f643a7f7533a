//! What a call is made of.

use std::{fmt, str::FromStr};

use canonid::{Id, Node, Profile};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::{Deserialize, Serialize};

use crate::{Error, http::events::Framing};

/// Declares an enum that users, the store and the exports all know by the same words.
macro_rules! words {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $type { $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)* }

        impl $type {
            /// The word for this value.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self, Error> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => {
                        let what = stringify!($type).to_lowercase();
                        Err(Error::Invalid(format!("{what} must be one of: {}", [$($word),*].join(", "))))
                    }
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl ToSql for $type {
            fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
                self.name().to_sql(target)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(FromSqlError::other)
            }
        }
    };
}

words! {
    /// What a run does with a request.
    Mode {
        /// Uses the stored answer, or else calls and stores.
        Cache = "cache",
        /// Calls and stores, using no answer from before the run.
        Record = "record",
        /// Uses the stored answer, or else fails.
        Replay = "replay",
        /// Uses the stored answer, or else makes one up.
        Stub = "stub",
        /// As `cache` for model calls and functions. The proxy sends no other request that writes.
        Shadow = "shadow",
    }
}

impl Mode {
    /// Whether a request may leave the machine.
    pub fn calls_out(self) -> bool {
        matches!(self, Self::Cache | Self::Record | Self::Shadow)
    }

    /// Whether traffic that the proxy does not see may leave the machine.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Cache | Self::Record)
    }
}

words! {
    /// What the proxy gives a request that it has seen before in the same run.
    Repeats {
        /// The nth repeat is the nth sample, unless the request has only one answer.
        Distinct = "distinct",
        /// Every request has one answer.
        Same = "same",
    }
}

words! {
    /// What became of a request in a run.
    Outcome {
        /// Answered from the store.
        Hit = "hit",
        /// Called, and stored.
        Called = "called",
        /// Called, and stored for replay only: the request depends on or changes state, or its answer was blocked.
        Passed = "passed",
        /// Called without a complete success.
        Failed = "failed",
        /// Answered with a made-up value.
        Stubbed = "stubbed",
        /// Not found by a replay.
        Missed = "missed",
        /// The request or the answer has no digest, so the run can never show parity.
        Undigested = "undigested",
        /// A write that shadow mode did not send.
        Withheld = "withheld",
        /// Not a request, but a host whose traffic passed unseen, so that the run can never show parity.
        Unseen = "unseen",
        /// Not a request, but a host that the mode did not let the program reach.
        Refused = "refused",
    }
}

words! {
    /// Where a request came from.
    Kind {
        /// The proxy. The request is canonical in the `content` profile.
        Http = "http",
        /// A cached function. The request is canonical in the `digest` profile.
        Function = "function",
    }
}

impl Kind {
    /// The profile of a request's text.
    pub fn profile(self) -> Profile {
        match self {
            Self::Http => Profile::Content,
            Self::Function => Profile::Digest,
        }
    }
}

/// Everything that decides an answer. It must hold no credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Where it came from.
    pub kind: Kind,
    /// A label for people: a function's name, or a method and a path.
    pub name: String,
    /// Canonical JSON.
    pub text: String,
}

impl Request {
    /// A function's request.
    pub fn function(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind: Kind::Function, name: name.into(), text: text.into() }
    }

    /// The SHA-256 of the text.
    pub fn key(&self) -> Id {
        Id::sha256(self.text.as_bytes())
    }

    /// The text, for reading in place.
    pub fn node(&self) -> Node<'_> {
        Node::new(self.text.as_bytes())
    }
}

/// What came back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// The HTTP status; 0 for a function, or when no response came.
    pub status: u16,
    /// The HTTP headers that are kept, one `name: value` a line.
    pub headers: String,
    /// The HTTP body, or a function's result as JSON.
    pub body: Vec<u8>,
    /// The tokens that the answer says it cost.
    pub tokens: u32,
    /// What a Python function's answer rests on besides its key, such as the files that it read: a
    /// JSON object of hashes. Empty for any other answer, and for one from format version 1.
    pub conditions: String,
}

impl Answer {
    /// A function's answer.
    pub fn json(text: impl Into<Vec<u8>>) -> Self {
        Self { body: text.into(), ..Self::default() }
    }

    pub(crate) fn http(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: format!("content-type: {content_type}\n"), ..Self::json(body) }
    }

    /// The names and values of the headers.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.lines().filter_map(|line| line.split_once(": "))
    }

    /// Whether the body is a stream of events.
    pub fn is_stream(&self) -> bool {
        Framing::of(self).is_some()
    }

    /// The media type, in lower case and without parameters.
    pub(crate) fn content_type(&self) -> String {
        let value = self.headers().find(|(name, _)| *name == "content-type").map_or("", |header| header.1);
        value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
    }
}
