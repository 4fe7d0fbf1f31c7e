//! Asking the processor to fetch memory that will soon be used. It changes nothing but the speed.

const LINE_BYTES: usize = 64;
const NEAREST_LEVEL: i32 = 0;

/// An empty slice has the line fetched at which it would begin.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    let (start, size) = (std::ptr::from_ref(value).cast::<u8>(), size_of_val(value));
    for offset in (0..size).step_by(LINE_BYTES).chain([size.saturating_sub(1)]) {
        branches::prefetch_read_data::<u8, NEAREST_LEVEL>(start.wrapping_add(offset));
    }
}
