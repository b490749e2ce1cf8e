//! A group's member, with no sockets, threads or clock.
