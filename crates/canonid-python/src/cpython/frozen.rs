//! Letting other threads read a list while this one keeps the GIL.

use std::{marker::PhantomData, thread};

use pyo3::{ffi, prelude::*};

use super::Raw;

/// A list or tuple that nothing can change for now.
pub struct Frozen(*mut ffi::PyObject);

// SAFETY: a `Frozen` exists only inside `read_together`, whose caller keeps the GIL and runs no
// Python code, so every thread only reads.
unsafe impl Sync for Frozen {}

impl Frozen {
    /// The element may be given only to `Walker::write_plain`, which takes no reference to any
    /// object and calls nothing that needs the GIL.
    #[inline(always)]
    pub fn sequence(&self) -> Raw<'_> {
        Raw(self.0, PhantomData)
    }
}

/// Runs `help` on up to `helpers` new threads and `lead` on this one, and waits for all of them.
/// `lead` must not run Python code or release the GIL. The threads last for this call only, since a
/// pool would not survive `fork`.
pub fn read_together<T>(
    sequence: &Bound<'_, PyAny>,
    helpers: usize,
    help: impl Fn(&Frozen) + Sync,
    lead: impl FnOnce(&Frozen) -> T,
) -> T {
    let frozen = Frozen(sequence.as_ptr());
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Without the thread, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, || help(&frozen));
        }
        lead(&frozen)
    })
}
