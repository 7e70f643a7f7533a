//! Get-or-compute for Rust functions.

use std::{convert::Infallible, fmt, thread};

use canonid::{Id, Profile, Writer};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Answer, Claim, Error, Miss, Mode, Outcome, Request, Run, Step};

/// Why a cached call gave no value.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum CachedError<T, E = Infallible> {
    /// The computation failed. Nothing was stored.
    #[error(transparent)]
    Compute(E),
    /// The arguments have no digest. Nothing was computed.
    #[error("the arguments cannot be digested: {0}")]
    Arguments(canonid::Error),
    /// There is no recording, and the mode forbids a call.
    #[error(transparent)]
    Miss(Box<Miss>),
    /// The value was computed, and could not be stored faithfully.
    #[error("the result was not stored: {reason}")]
    NotStored {
        /// What was paid for.
        value: T,
        /// Why it was not stored.
        reason: String,
    },
    /// The store failed before anything was computed.
    #[error(transparent)]
    Store(#[from] Error),
}

impl<T, E: fmt::Display> fmt::Debug for CachedError<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One call to be answered from the store, or computed.
#[must_use]
pub struct Cached<'a, T> {
    run: &'a Run,
    name: &'a str,
    text: canonid::Result<String>,
    sample: u32,
    stub: Option<fn(Id) -> T>,
}

enum Progress<T> {
    Done(T),
    Compute(Claim),
    Busy,
}

impl Run {
    /// Prepares a call whose key is `name` and `arguments`. Rust cannot see a function's source, so
    /// put a version in the name, or the prompt in the arguments.
    pub fn cached<'a, T, A: Serialize + ?Sized>(&'a self, name: &'a str, arguments: &A) -> Cached<'a, T> {
        #[derive(Serialize)]
        struct Call<'a, A: ?Sized> {
            arguments: &'a A,
            function: &'a str,
        }
        let text = Writer::with(Profile::Digest, |writer| {
            writer.keep_property_order(true);
            Ok(writer.text(|writer| writer.serialize(&Call { arguments, function: name }))?.to_string())
        });
        Cached { run: self, name, text, sample: 0, stub: None }
    }
}

impl<T: Serialize + DeserializeOwned> Cached<'_, T> {
    /// Asks for an independent answer to the same arguments. The default is sample 0.
    pub fn sample(self, sample: u32) -> Self {
        Self { sample, ..self }
    }

    /// Makes up the answer to a miss in `stub` mode, from its key.
    pub fn stub(self, stub: fn(Id) -> T) -> Self {
        Self { stub: Some(stub), ..self }
    }

    /// The stored value, or else that of `compute`, which runs in one thread or process at a time.
    pub fn get_or_compute<E>(self, compute: impl FnOnce() -> Result<T, E>) -> Result<T, CachedError<T, E>> {
        let (request, mut times) = (self.request()?, 0);
        loop {
            match self.advance(&request)? {
                Progress::Done(value) => return Ok(value),
                Progress::Compute(claim) => return settle(claim, &request, compute()),
                Progress::Busy => thread::sleep(Step::pause(times)),
            }
            times += 1;
        }
    }

    /// The same inside a Tokio runtime.
    pub async fn get_or_compute_async<E>(
        self,
        compute: impl Future<Output = Result<T, E>>,
    ) -> Result<T, CachedError<T, E>> {
        let (request, mut times) = (self.request()?, 0);
        loop {
            let progress = self.advance(&request)?;
            match progress {
                Progress::Done(value) => return Ok(value),
                Progress::Compute(claim) => return settle(claim, &request, compute.await),
                Progress::Busy => tokio::time::sleep(Step::pause(times)).await,
            }
            times += 1;
        }
    }

    fn request<E>(&self) -> Result<Request, CachedError<T, E>> {
        match &self.text {
            Ok(text) => Ok(Request::function(self.name, text)),
            Err(error) => {
                let request = Request::function(self.name, "null");
                self.run.log(&request, self.sample, Outcome::Undigested, &Answer::default())?;
                Err(CachedError::Arguments(error.clone()))
            }
        }
    }

    fn advance<E>(&self, request: &Request) -> Result<Progress<T>, CachedError<T, E>> {
        let key = request.key();
        Ok(match (self.run.begin(&key, self.sample)?, self.stub) {
            (Step::Hit(answer), _) => Progress::Done(serde_json::from_slice(&answer.body).map_err(|_| {
                let wanted = std::any::type_name::<T>();
                Error::Invalid(format!("the stored answer {key:.12} is not a {wanted}; give the call a new name"))
            })?),
            (Step::Call(claim), _) => Progress::Compute(claim),
            (Step::Busy, _) => Progress::Busy,
            (Step::Absent, Some(stub)) if self.run.mode() == Mode::Stub => {
                let value = stub(key);
                let (outcome, json) =
                    encode(&value).map_or((Outcome::Undigested, vec![]), |json| (Outcome::Stubbed, json));
                self.run.log(request, self.sample, outcome, &Answer::json(json))?;
                Progress::Done(value)
            }
            (Step::Absent, _) => return Err(CachedError::Miss(self.run.miss(request, self.sample)?.into())),
        })
    }
}

fn settle<T: Serialize + DeserializeOwned, E>(
    claim: Claim,
    request: &Request,
    result: Result<T, E>,
) -> Result<T, CachedError<T, E>> {
    // Where there is an error to return already, a failure to log is reported by `Run::finish`.
    let value = match result {
        Ok(value) => value,
        Err(error) => {
            let _ = claim.settle(request, Outcome::Failed, &Answer::default());
            return Err(CachedError::Compute(error));
        }
    };
    let stored = match encode(&value) {
        Ok(json) => claim.commit(request, &Answer::json(json)).map_err(|error| error.to_string()),
        Err(reason) => {
            let _ = claim.settle(request, Outcome::Undigested, &Answer::default());
            Err(reason.to_string())
        }
    };
    match stored {
        Ok(()) => Ok(value),
        Err(reason) => Err(CachedError::NotStored { value, reason }),
    }
}

/// JSON that reads back as the same value. It would not for NaN or `Some(None)`, for example.
fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let json = serde_json::to_vec(value)?;
    let read: T = serde_json::from_slice(&json).map_err(|_| "its JSON does not read back")?;
    if canonid::digest_of(value)? != canonid::digest_of(&read)? {
        return Err("its JSON reads back as another value".into());
    }
    Ok(json)
}
