//! What a replica is known to support, and which snapshot it can be sent.

use amber_rdb::Version;

use crate::{Features, Refusal, Replica};

/// The versions in which replicas get snapshots, the most widely read first.
const VERSIONS: [Version; 7] = [
    Version::REDIS_6_2,
    Version::REDIS_7_0,
    Version::REDIS_7_2,
    Version::REDIS_7_4,
    Version::REDIS_8_6,
    Version::REDIS_8_8,
    Version::VALKEY_9,
];

/// What the configuration says of the replicas that are Redis, which tells nobody its version.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Expected {
    /// `rdb-version`, unless that is `auto`.
    pub version: Option<Version>,
    pub modules: Features,
}

impl Expected {
    #[inline]
    pub(crate) fn features_of(self, replica: &Replica) -> Features {
        // Valkey's modules for JSON and Bloom filters do not read what Redis's write.
        let others = self.modules & Features::OTHER_MODULES;
        replica.handshake.told_features().map(|told| told | others).unwrap_or_else(|| {
            let redis_8 = Features::of_server(Version::REDIS_7_4) | Features::HSETEX;
            self.named_features()
                | redis_8.when(replica.handshake.is_redis_8)
                | self.modules
                | replica.proven
        })
    }

    /// Redis drops its data before it finds that it cannot load a snapshot. So only a newcomer is
    /// sent one that it is not known to load, where the configuration leaves that open.
    pub(crate) fn snapshot_for(
        self,
        replica: &Replica,
        data_needs: Features,
    ) -> Result<Version, Refusal> {
        let known = self.features_of(replica);
        let newest = Features::of_server(Version::REDIS_8_8).when(self.version.is_none());
        let may_try = replica.is_newcomer && replica.handshake.told_features().is_none();
        // Redis exits on the data of a module that it lacks, so most modules are never tried.
        let modules = Features::BLOOM | Features::VECTOR_SETS.when(replica.handshake.is_redis_8);
        let possible = known | (newest | modules).when(may_try);
        if !possible.contains(data_needs) {
            return Err((data_needs - possible).refusal());
        }
        // A server that is older than it is taken for must fail here, and not skip writes later.
        let usual = known & (self.named_features() | Features::of_server(Version::REDIS_7_2));
        let wanted = usual | (data_needs - Features::beside_versions());
        let fits = |&version: &Version| {
            let loader = Features::of_server(version);
            loader.contains(wanted) && possible.contains(loader)
        };
        VERSIONS.into_iter().find(fits).ok_or((wanted - possible).refusal())
    }

    fn named_features(self) -> Features {
        // Valkey says what it is, so its version tells nothing of the others.
        let named = self.version.filter(|version| !version.is_valkey());
        Features::of_server(named.unwrap_or(Version::REDIS_7_2))
    }
}
