//! Memory that goes back to the system as soon as it is freed.
//!
//! The key maps take half of the budget and double as they grow. General allocators keep what that leaves
//! behind, which measured at one and a half times the maps themselves.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::Layout;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator, Global};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Less than this is not worth a system call.
const MIN_BYTES: usize = 32 << 10;
const PAGE_BYTES: usize = 4 << 10;

#[derive(Clone, Copy)]
pub struct MappedMemory;

fn mapped_length(layout: Layout) -> Option<NonZeroUsize> {
    NonZeroUsize::new(layout.size()).filter(|size| size.get() >= MIN_BYTES && layout.align() <= PAGE_BYTES)
}

// SAFETY: a mapping is page-aligned, as long as asked, and stays valid until `deallocate`, which gets the
// same layout and so takes the same branch.
unsafe impl Allocator for MappedMemory {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let Some(length) = mapped_length(layout) else { return Global.allocate(layout) };
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the system chooses the address, so no other memory is touched.
        let start =
            unsafe { mmap_anonymous(None, length, access, MapFlags::MAP_PRIVATE) }.map_err(|_| AllocError)?;
        Ok(NonNull::slice_from_raw_parts(start.cast(), length.get()))
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller passes what `allocate` returned for this layout, and uses it no more.
        match mapped_length(layout) {
            Some(length) => _ = unsafe { munmap(start.cast(), length.get()) },
            None => unsafe { Global.deallocate(start, layout) },
        }
    }
}
