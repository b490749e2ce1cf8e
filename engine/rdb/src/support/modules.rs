//! The modules that come with Redis 8, by which types, commands and replicas are told apart.

use super::ModuleType;
use crate::ModuleId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Module {
    /// RedisBloom, which has all five probabilistic types.
    Bloom,
    Json,
    TimeSeries,
    Search,
    VectorSets,
    /// Any other, or another generation of one of those.
    Other,
}

impl Module {
    pub const ALL: [Self; 6] =
        [Self::Bloom, Self::Json, Self::TimeSeries, Self::Search, Self::VectorSets, Self::Other];

    /// As `MODULE LIST` gives it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bloom => "bf",
            Self::Json => "ReJSON",
            Self::TimeSeries => "timeseries",
            Self::Search => "search",
            Self::VectorSets => "vectorset",
            Self::Other => "others",
        }
    }

    /// Those that have a row in [`module_types!`](crate::module_types).
    pub fn built_in() -> impl Iterator<Item = Self> {
        let has_row = |module: &Self| ModuleType::all().iter().any(|row| row.module() == *module);
        Self::ALL.into_iter().filter(has_row)
    }

    /// The one that a server needs, to load data with this id.
    pub fn of_id(id: ModuleId) -> Self {
        match ModuleType::of(id) {
            Some(known) if !known.reads(id.version()) => Self::Other,
            _ => Self::of_type(&id.name()),
        }
    }

    pub fn of_type(name: &[u8]) -> Self {
        match name {
            b"MBbloom--" | b"MBbloomCF" | b"CMSk-TYPE" | b"TopK-TYPE" | b"TDIS-TYPE" => Self::Bloom,
            b"ReJSON-RL" => Self::Json,
            b"TSDB-TYPE" => Self::TimeSeries,
            b"ft_index0" | b"scdtype00" => Self::Search,
            b"vectorset" => Self::VectorSets,
            _ => Self::Other,
        }
    }

    /// Whose write this is, by its name in capitals. Modules put a prefix and a point before theirs.
    pub fn of_command(name: &[u8]) -> Option<Self> {
        if matches!(name, b"VADD" | b"VREM" | b"VSETATTR") {
            return Some(Self::VectorSets);
        }
        let point = name.iter().position(|&byte| byte == b'.')?;
        Some(match &name[..point] {
            b"BF" | b"CF" | b"CMS" | b"TOPK" | b"TDIGEST" => Self::Bloom,
            b"JSON" => Self::Json,
            b"TS" => Self::TimeSeries,
            b"FT" | b"_FT" => Self::Search,
            _ => Self::Other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_type_has_its_module() {
        for row in ModuleType::all() {
            assert_ne!(row.module(), Module::Other, "{}", row.name);
        }
    }
}
