//! Has the C library give large blocks back to the system when they are freed.
//!
//! Left alone, glibc keeps up to 64 MiB for each thread that has freed a large message. That counts as resident,
//! and on a small machine can keep the memory alarm up for good. See `mallopt(3)`.

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "the call has no safe wrapper")]
pub fn return_large_blocks() {
    const LARGE_BYTES: libc::c_int = 4 << 20;
    for (parameter, bytes) in
        [(libc::M_MMAP_THRESHOLD, LARGE_BYTES), (libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES)]
    {
        // SAFETY: it takes only numbers, and no other thread has been started yet.
        unsafe { libc::mallopt(parameter, bytes) };
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn return_large_blocks() {}
