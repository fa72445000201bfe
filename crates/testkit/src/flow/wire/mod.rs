//! The protobuf messages of an access node. Fields that nodes ignore or never fill are left out.

/// A field is its number, its name, its Rust type and prost's words for its wire type.
macro_rules! messages {
    ($($name:ident { $($tag:tt $field:ident: $type:ty [$($kind:tt)*]),* $(,)? })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

mod calls;
mod entities;

pub use calls::*;
pub use entities::*;

pub const BLOCK_FINALIZED: i32 = 1;
pub const BLOCK_SEALED: i32 = 2;

pub const TRANSACTION_FINALIZED: i32 = 2;
pub const TRANSACTION_EXECUTED: i32 = 3;
pub const TRANSACTION_SEALED: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    JsonCdc = 0,
    Ccf = 1,
}
