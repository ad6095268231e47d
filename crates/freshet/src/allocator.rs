//! The allocator, and how soon it gives memory back.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which the crate has no name for.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// Each commit frees megabytes that the next one needs. Given back at once, they cost a fifth of the CPU in page faults,
/// and after 100 ms still a twentieth. Kept for mimalloc's usual second, they add a sixth to the peak.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 400;

/// Call it before any thread is started.
pub(crate) fn tune() {
    // SAFETY: it sets a number, which no other thread reads yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, PURGE_DELAY_MILLIS) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_option_is_the_one_whose_default_is_a_second() {
        // SAFETY: it reads a number that no test sets.
        assert_eq!(unsafe { libmimalloc_sys::mi_option_get(super::PURGE_DELAY) }, 1000);
    }
}
