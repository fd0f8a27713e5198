//! Places in the lists of a recording.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The place in its list.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A place in [`Recording::modules`](crate::Recording::modules).
    ModuleId
    /// A place in [`Recording::frames`](crate::Recording::frames).
    FrameId
    /// A place in [`Recording::nodes`](crate::Recording::nodes).
    NodeId
    /// A place in [`Profile::sites`](crate::Profile::sites).
    SiteId
}
