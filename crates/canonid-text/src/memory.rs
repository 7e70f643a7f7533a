//! What needs the processor's or the system's help: fetching ahead, huge pages, and how much memory is free.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use memmap2::MmapMut;

use crate::{Error, Result};

/// Starts loading an item into the cache.
#[inline(always)]
#[allow(unsafe_code)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast());
    }
}

/// Counts large allocations before they are made. Linux grants any, and kills the process later.
pub(crate) struct Budget {
    free: u64,
    taken: AtomicU64,
    /// The need at which the system is asked again. The count misses what allocators waste and others take meanwhile.
    next_look: AtomicU64,
}

const LOOK_EVERY: u64 = 2 << 20;
/// For readers, writers and each thread's buffers.
const RESERVE: u64 = 16 << 20;

impl Budget {
    pub fn new(given: Option<u64>) -> Self {
        let free = given.or_else(|| Some(free_memory()? / 10 * 8)).unwrap_or(u64::MAX);
        let next_look = AtomicU64::new(if given.is_some() { u64::MAX } else { LOOK_EVERY });
        Self { free, taken: AtomicU64::new(0), next_look }
    }

    /// Refuses unless this much more could be taken.
    pub fn check(&self, bytes: usize) -> Result<()> {
        let needed = self.taken.load(Ordering::Relaxed) + bytes as u64;
        if needed > self.free {
            return Err(self.refusal(bytes));
        }
        if needed >= self.next_look.load(Ordering::Relaxed) {
            self.next_look.store(needed + LOOK_EVERY, Ordering::Relaxed);
            // Lists grow by doubling.
            let spare = RESERVE + needed / 2;
            if let Some(left) = free_memory().filter(|&left| left < spare) {
                return Err(Error::Memory { needed: needed + spare, free: needed + left });
            }
        }
        Ok(())
    }

    pub fn take(&self, bytes: usize) -> Result<()> {
        self.taken.fetch_add(bytes as u64, Ordering::Relaxed);
        self.check(0)
    }

    /// Takes memory that will be used at random, on huge pages where the system has them.
    pub fn zeroed(&self, bytes: usize) -> Result<MmapMut> {
        self.take(bytes)?;
        let map = MmapMut::map_anon(bytes).map_err(|_| self.refusal(0))?;
        // Only a hint: small pages work too.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(map)
    }

    pub fn give_back(&self, bytes: usize) {
        self.taken.fetch_sub(bytes as u64, Ordering::Relaxed);
    }

    fn refusal(&self, more: usize) -> Error {
        Error::Memory { needed: self.taken.load(Ordering::Relaxed) + more as u64, free: self.free }
    }
}

/// The least of what the machine, the process's control groups and its `ulimit -v` leave. Only Linux tells.
fn free_memory() -> Option<u64> {
    let number = |file: &Path, label: &str| -> Option<u64> {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    };
    let mut free = number("/proc/meminfo".as_ref(), "MemAvailable:")? << 10;
    if let Some(most) = number("/proc/self/limits".as_ref(), "Max address space") {
        free = free.min(most.saturating_sub(number("/proc/self/status".as_ref(), "VmSize:")? << 10));
    }
    for line in fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, group, most, used) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", group, "memory.max", "anon "),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "total_rss "),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = Path::new(root).join(group);
            if let Some(most) = number(&folder.join(most), "") {
                free = free.min(most.saturating_sub(number(&folder.join("memory.stat"), used).unwrap_or(0)));
            }
        }
    }
    Some(free)
}
