//! Groups of three or five servers.

mod forming;
