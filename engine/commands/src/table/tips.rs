//! What `COMMAND` tells a cluster's clients: where to send a command, and how to join the replies.

use bitflags::bitflags;

bitflags! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Tips: u16 {
        const ALL_NODES = 1;
        const ALL_SHARDS = 1 << 1;
        /// It is split by the slots of its keys.
        const MULTI_SHARD = 1 << 2;
        const SPECIAL_REQUEST = 1 << 3;
        const ONE_SUCCEEDED = 1 << 4;
        const ALL_SUCCEEDED = 1 << 5;
        const AGG_LOGICAL_AND = 1 << 6;
        const AGG_MIN = 1 << 7;
        const AGG_SUM = 1 << 8;
        const SPECIAL_RESPONSE = 1 << 9;
        /// The same data may give another reply.
        const VARIES = 1 << 10;
        const ORDER_VARIES = 1 << 11;
    }
}

impl Tips {
    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        let names = [
            (Self::ALL_NODES, "request_policy:all_nodes"),
            (Self::ALL_SHARDS, "request_policy:all_shards"),
            (Self::MULTI_SHARD, "request_policy:multi_shard"),
            (Self::SPECIAL_REQUEST, "request_policy:special"),
            (Self::ONE_SUCCEEDED, "response_policy:one_succeeded"),
            (Self::ALL_SUCCEEDED, "response_policy:all_succeeded"),
            (Self::AGG_LOGICAL_AND, "response_policy:agg_logical_and"),
            (Self::AGG_MIN, "response_policy:agg_min"),
            (Self::AGG_SUM, "response_policy:agg_sum"),
            (Self::SPECIAL_RESPONSE, "response_policy:special"),
            (Self::VARIES, "nondeterministic_output"),
            (Self::ORDER_VARIES, "nondeterministic_output_order"),
        ];
        names.into_iter().filter(move |&(tip, _)| self.contains(tip)).map(|(_, name)| name)
    }
}
