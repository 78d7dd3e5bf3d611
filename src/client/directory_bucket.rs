//! Appending and renaming.

/// An append.
pub struct Append;
/// A rename.
pub struct Rename;
