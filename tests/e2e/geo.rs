//! Places and searches. The transcripts hold the replies of Redis 7.4.

use amberkv_tests::{Server, contents};

const PLACES: &str = r#"
    GEOADD towns 10.75 59.91 oslo 18.07 59.33 stockholm 12.57 55.68 copenhagen => 3
    GEOADD towns NX CH 0 0 oslo => 0
    GEOADD towns 0 86 pole => -ERR invalid longitude,latitude pair 0.000000,86.000000
    GEOPOS towns oslo rome => [["10.75000137090683", "59.9099988883888"], nil]
    GEOHASH towns oslo rome => ["u4xsud7cj10", nil]
    GEODIST towns oslo stockholm km => "416.5558"
    GEODIST towns oslo rome => nil
    GEODIST towns oslo oslo yd => -ERR unsupported unit provided. please use M, KM, FT, MI
    GEOSEARCH towns FROMMEMBER oslo BYRADIUS 450 km DESC => ["stockholm", "oslo"]
    GEOSEARCH towns FROMLONLAT 12 56 BYBOX 200 900 km COUNT 1 WITHDIST => [["copenhagen", "50.3394"]]
    GEOSEARCH towns FROMMEMBER rome BYRADIUS 1 m => -ERR could not decode requested zset member
    GEOSEARCH towns FROMMEMBER oslo BYRADIUS 1 m ANY => -ERR the ANY argument requires COUNT…
    GEORADIUSBYMEMBER_RO towns oslo 1 ft WITHHASH => [["oslo", 3684363709426071]]
    GEORADIUS_RO towns 12 56 1 m STORE near => -ERR syntax error
    GEORADIUS towns 12 56 300 mi STORE near => 2
    GEOSEARCHSTORE far towns FROMMEMBER oslo BYRADIUS 999 km DESC COUNT 2 STOREDIST => 2
    ZRANGE far 0 -1 => ["stockholm", "copenhagen"]
    GEOSEARCHSTORE near missing FROMLONLAT 0 0 BYRADIUS 1 m => 0
    EXISTS near => 0
"#;

#[test]
fn replies_are_those_of_redis_and_writes_survive_a_kill() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript(PLACES);
    let before = contents(&mut client);
    assert_eq!(contents(&mut server.kill().start().connect()), before);
}

/// Near the poles and across the date line too, where a grid is most easily wrong.
#[test]
fn a_search_finds_exactly_the_places_within_its_radius() {
    const PLACES: usize = 60;
    let server = Server::start(&[]);
    let (mut client, mut random) = (server.connect(), fastrand::Rng::with_seed(1));
    for (longitude, latitude) in [(0.0, 0.0), (179.9, 10.0), (-180.0, -84.0), (40.0, 85.0)] {
        for spread in [0.01, 3.0, 200.0] {
            client.call("DEL places");
            for place in 0..PLACES {
                let east = (longitude + (random.f64() - 0.5) * spread + 540.0) % 360.0 - 180.0;
                let north = (latitude + (random.f64() - 0.5) * spread).clamp(-85.05, 85.05);
                client.expect(&format!("GEOADD places {east} {north} {place}"), "1");
            }
            let mut metres: Vec<f64> = (0..PLACES)
                .map(|place| client.text(&format!("GEODIST places 0 {place}")).parse().unwrap())
                .collect();
            metres.sort_by(f64::total_cmp);
            for (within, distance) in (1..).zip(metres) {
                let radius = distance + 0.001;
                let search =
                    format!("GEOSEARCHSTORE found places FROMMEMBER 0 BYRADIUS {radius} m");
                assert_eq!(client.int(&search), within, "{longitude} {latitude} {spread} {radius}");
            }
        }
    }
}
