//! A pointer in six bytes, which leaves two of a table's 8-byte slot for a part of the hash.
//!
//! Invariant: the bytes are the whole address of a `NonNull` whose provenance has been exposed.
//! Linux maps nothing at or above 2^48 unless a program asks for such an address, even where the
//! processor has more bits; `new` checks it all the same.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

pub(crate) struct Address<T>([u8; 6], PhantomData<NonNull<T>>);

impl<T> Address<T> {
    #[inline]
    pub(crate) fn new(pointer: NonNull<T>) -> Self {
        let address = pointer.expose_provenance().get() as u64;
        assert!(address >> 48 == 0, "the allocator returned an address of more than 48 bits");
        let [low @ .., _, _] = address.to_le_bytes();
        Self(low, PhantomData)
    }

    #[inline]
    pub(crate) fn get(&self) -> NonNull<T> {
        let mut bytes = [0; 8];
        bytes[..6].copy_from_slice(&self.0);
        // SAFETY: these are all the bits of an address that was not null.
        let address = unsafe { NonZeroUsize::new_unchecked(u64::from_le_bytes(bytes) as usize) };
        NonNull::with_exposed_provenance(address)
    }
}
