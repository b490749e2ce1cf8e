//! Places, units and distances, as clients write and read them.

use amber_resp::Reply;

use super::grid;
use super::sphere::Point;
use crate::families::prelude::*;

pub(super) fn point(longitude: &[u8], latitude: &[u8]) -> Result<Point, Error> {
    let (longitude, latitude) = (args::float(longitude)?, args::float(latitude)?);
    Some(Point { longitude, latitude }).filter(|&point| grid::is_on_map(point)).ok_or_else(|| {
        Error::new(format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
    })
}

/// How many metres the unit has.
pub(super) fn unit(word: &[u8]) -> Result<f64, Error> {
    match Keyword::new(word).as_bytes() {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::fixed("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

pub(super) fn write_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// Four decimals, as a string in both protocols.
pub(super) fn write_distance(reply: &mut Reply, distance: f64) {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    reply.bulk(format!("{}.{:04}", scaled / 10_000, scaled % 10_000));
}
