//! What the socket tests share.
