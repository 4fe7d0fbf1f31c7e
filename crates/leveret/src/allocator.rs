//! Sets up glibc's allocator for a broker. See `mallopt(3)`.

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "the call has no safe wrapper")]
pub fn configure() {
    const LARGE_BYTES: libc::c_int = 4 << 20;
    let settings = [
        // Left alone, it keeps up to 64 MiB for each thread that has freed a large message. That counts as
        // resident, and on a small machine can keep the memory alarm up for good.
        (libc::M_MMAP_THRESHOLD, LARGE_BYTES),
        (libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES),
        // Small blocks are merged as they are freed. Otherwise one later call merges them all, which takes
        // 60 ms after a listing of 100,000 queues, and may come under the engine's lock.
        (libc::M_MXFAST, 0),
    ];
    for (parameter, bytes) in settings {
        // SAFETY: it takes only numbers, and no other thread has been started yet.
        unsafe { libc::mallopt(parameter, bytes) };
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn configure() {}
