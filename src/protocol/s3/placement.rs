//! The host and the kind of signature that a bucket's name selects: an ordinary bucket's, a directory bucket's or an
//! access point's. They are botocore's, except that a custom endpoint is never left.

use super::address::{Address, Addressing, Endpoint, Partition};
use super::express;
use super::sign::Scheme;
use crate::location::access_point::{AccessPoint, is_arn};
use crate::location::is_directory_bucket;
use crate::{Error, Result};
use std::net::IpAddr;

/// The settings that have a say.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    pub addressing: Addressing,
    /// An access point must be in the client's own region.
    pub refuses_other_regions: bool,
    pub refuses_multi_region: bool,
    pub requester_pays: bool,
}

pub struct Placement {
    pub address: Address,
    pub region: String,
    pub scheme: Scheme,
}

impl Rules {
    /// Where the objects of `bucket` are, for a client that takes it to be in `region`.
    pub fn place(self, endpoint: &Endpoint, bucket: &str, region: &str) -> Result<Placement> {
        if is_arn(bucket) {
            self.place_access_point(endpoint, bucket, region)
        } else if is_directory_bucket(bucket) {
            Ok(self.placement(self.zonal_address(endpoint, bucket, region)?, region, Scheme::Express))
        } else {
            Ok(self.placement(endpoint.address(bucket, region, self.addressing), region, Scheme::S3))
        }
    }

    /// Where a directory bucket is made, set up and deleted.
    pub fn place_control_plane(self, endpoint: &Endpoint, bucket: &str, region: &str) -> Result<Placement> {
        let address = match endpoint {
            Endpoint::Aws { .. } => endpoint.root("s3express-control", "", region).with_folder(bucket),
            Endpoint::Custom { .. } => self.zonal_address(endpoint, bucket, region)?,
        };
        Ok(self.placement(address, region, Scheme::Express))
    }

    fn placement(self, mut address: Address, region: &str, scheme: Scheme) -> Placement {
        address.requester_pays = self.requester_pays;
        Placement { address, region: region.to_owned(), scheme }
    }

    fn zonal_address(self, endpoint: &Endpoint, bucket: &str, region: &str) -> Result<Address> {
        let zone = express::zone(bucket);
        let root = endpoint.root("s3express", &format!("-{}", zone.unwrap_or_default()), region);
        if self.uses_the_path(endpoint) {
            return Ok(root.with_folder(bucket));
        }
        let legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let lacks_zone = zone.is_none() && matches!(endpoint, Endpoint::Aws { .. });
        if bucket.len() > 63 || !bucket.bytes().all(legal) || lacks_zone {
            let rule = "NAME--ZONE--x-s3, in up to 63 lower-case letters, digits and '-'";
            return Err(Error::invalid(format!("the name of a directory bucket has the form {rule}")));
        }
        Ok(root.with_subdomain(bucket))
    }

    fn place_access_point(self, endpoint: &Endpoint, arn: &str, own_region: &str) -> Result<Placement> {
        let point = AccessPoint::parse(arn)?;
        let (own, theirs) =
            (Partition::of(own_region), point.region.map_or(point.partition, |at| Partition::of(at).name));
        if theirs != own.name {
            let message = format!("the access point is in the partition {theirs}, and the region {own_region} is not");
            return Err(Error::invalid(message));
        }
        let (root, name, scheme) = match point.region {
            Some(region) if self.refuses_other_regions && region != own_region => {
                let message = format!("the access point is in {region}, not {own_region}, and use_arn_region is false");
                return Err(Error::invalid(message));
            }
            Some(region) => {
                (endpoint.root("s3-accesspoint", "", region), format!("{}-{}", point.name, point.account), Scheme::S3)
            }
            None => (self.multi_region_root(endpoint, own)?, point.name.to_owned(), Scheme::AllRegions),
        };
        let address = if self.uses_the_path(endpoint) { root.with_folder(arn) } else { root.with_subdomain(&name) };
        Ok(self.placement(address, point.region.unwrap_or(own_region), scheme))
    }

    fn multi_region_root(self, endpoint: &Endpoint, partition: &Partition) -> Result<Address> {
        match endpoint {
            _ if self.refuses_multi_region => {
                Err(Error::invalid("multi-region access points are off, by s3_disable_multiregion_access_points"))
            }
            Endpoint::Custom { .. } => Ok(endpoint.root("", "", "")),
            Endpoint::Aws { fips: false, dual_stack: false } => {
                Ok(Address::of_aws(format!("accesspoint.s3-global{}", partition.domain)))
            }
            Endpoint::Aws { .. } => {
                Err(Error::invalid("a multi-region access point has no FIPS or dual-stack endpoint"))
            }
        }
    }

    /// AWS knows directory buckets and access points only by their hosts.
    fn uses_the_path(self, endpoint: &Endpoint) -> bool {
        let Endpoint::Custom { origin, .. } = endpoint else { return false };
        let has_no_subdomains = origin.host == "localhost" || origin.host.parse::<IpAddr>().is_ok();
        has_no_subdomains || (self.addressing == Addressing::Path && !endpoint.is_aws())
    }
}
