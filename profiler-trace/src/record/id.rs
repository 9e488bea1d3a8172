//! The IDs by which records refer to definitions. Each is local to its process.

/// Every ID is below this.
pub const MAX_ID: u32 = 1 << 22;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl $name {
            /// The ID as an index into a table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )+};
}

ids! {
    /// A shared name.
    StringId,
    /// A [`Site`](crate::Site).
    SiteId,
    /// A whole path of sites. Two IDs may have equal paths.
    ScopeId,
    /// An [`Origin`](crate::Origin).
    OriginId,
    /// A [`Thread`](crate::Thread).
    ThreadId,
    /// A [`Backend`](crate::Backend).
    BackendId,
    /// A [`Device`](crate::Device).
    DeviceId,
    /// A [`Frame`](crate::Frame) or an [`Address`](crate::Address).
    FrameId,
    /// A whole stack of frames. Two IDs may have equal stacks.
    StackId,
    /// A [`Binary`](crate::Binary).
    BinaryId,
}

impl ScopeId {
    /// The empty path: outside every scope. It needs no definition.
    pub const ROOT: Self = Self(0);
}

impl StackId {
    /// The empty stack, which stands for none. It needs no definition.
    pub const ROOT: Self = Self(0);
}
