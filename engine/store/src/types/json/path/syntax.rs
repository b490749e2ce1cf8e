//! A parsed path. Chains of operators are lists, so that only brackets make the tree deep.

use crate::types::json::node::Node;
use crate::types::json::small_bytes::SmallBytes;

pub(super) enum Selector {
    Names(Vec<SmallBytes>),
    Indexes(Vec<i64>),
    Slice {
        start: i64,
        end: i64,
        step: usize,
    },
    Children,
    /// The value itself, and all below it. Another selector follows.
    Descendants,
    Filter(Box<Test>),
}

impl Selector {
    pub(super) fn is_single(&self) -> bool {
        match self {
            Self::Names(names) => names.len() == 1,
            Self::Indexes(indexes) => indexes.len() == 1,
            _ => false,
        }
    }
}

pub(super) enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Compare(Expr, Comparison, Expr),
    Exists(Expr),
}

pub(super) enum Expr {
    /// From `$`, or else from `@`.
    Query {
        from_root: bool,
        selectors: Vec<Selector>,
    },
    Literal(Node),
    /// Applied from left to right.
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    /// `None` for a name that no function has, which gives nothing.
    Call(Option<Function>, Vec<Expr>),
    /// In parentheses.
    Test(Box<Test>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
    In,
    NotIn,
    SubsetOf,
    AnyOf,
    NoneOf,
    Size,
    Empty,
}

impl Comparison {
    /// No symbol comes after one that it begins with.
    pub(super) const SYMBOLS: [(&str, Self); 7] = [
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        ("<=", Self::LessOrEqual),
        ("<", Self::Less),
        (">=", Self::GreaterOrEqual),
        (">", Self::Greater),
        ("=~", Self::Matches),
    ];

    pub(super) fn named(word: &[u8]) -> Option<Self> {
        Some(match word {
            b"in" => Self::In,
            b"nin" => Self::NotIn,
            b"subsetof" => Self::SubsetOf,
            b"anyof" => Self::AnyOf,
            b"noneof" => Self::NoneOf,
            b"size" | b"sizeof" => Self::Size,
            b"empty" => Self::Empty,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Length,
    Count,
    Value,
    Keys,
    Match,
    Search,
    Concat,
    Abs,
    Ceiling,
    Floor,
    First,
    Last,
    Index,
    Min,
    Max,
    Sum,
    Average,
    Deviation,
    Append,
}

impl Function {
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"length" => Self::Length,
            b"count" => Self::Count,
            b"value" => Self::Value,
            b"keys" => Self::Keys,
            b"match" => Self::Match,
            b"search" => Self::Search,
            b"concat" => Self::Concat,
            b"abs" => Self::Abs,
            b"ceiling" => Self::Ceiling,
            b"floor" => Self::Floor,
            b"first" => Self::First,
            b"last" => Self::Last,
            b"index" => Self::Index,
            b"min" => Self::Min,
            b"max" => Self::Max,
            b"sum" => Self::Sum,
            b"avg" => Self::Average,
            b"stddev" => Self::Deviation,
            b"append" => Self::Append,
            _ => return None,
        })
    }
}
