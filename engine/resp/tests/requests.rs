use amber_resp::{Limits, Parsed, ProtocolError, RequestParser, parse_command, write_command};
use proptest::prelude::*;

const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, ..Limits::DEFAULT };

#[test]
fn a_log_is_read_strictly() {
    let unexpected = |expected, found| Err(ProtocolError::Unexpected { expected, found });
    let cases: &[(&str, &[u8], _)] = &[
        ("whole", b"*1\r\n$1\r\na\r\nrest", Ok(Some(11))),
        ("cut in a length", b"*1\r\n$12", Ok(None)),
        ("cut in a line end", b"*1\r\n$1\r\na\r", Ok(None)),
        ("huge length", b"*1\r\n$9223372036854775807\r\na", Ok(None)),
        ("no words", b"*0\r\n", Err(ProtocolError::BadCount)),
        ("zeros in a length", b"*1\r\n$1\0\0", Err(ProtocolError::BadLength)),
        ("zeros for a line end", b"*1\r\n$1\r\na\0\0", Err(ProtocolError::NoLineEnd)),
        ("inline", b"PING", unexpected(b'*', b'P')),
    ];
    for (name, input, want) in cases {
        assert_eq!(&parse_command(input, &mut Vec::new()), want, "{name}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_command_parses_however_it_arrives(
        command in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..1200), 1..12),
        step in 1..300_usize,
    ) {
        let mut input = Vec::new();
        write_command(&mut input, &command);
        let (mut parser, mut words) = (RequestParser::default(), Vec::new());
        for end in (0..input.len()).step_by(step) {
            prop_assert_eq!(parser.parse(&input[..end], LIMITS, &mut words), Ok(Parsed::Incomplete));
            prop_assert_eq!(parse_command(&input[..end], &mut words), Ok(None));
        }
        let whole = Parsed::Command { len: input.len() };
        prop_assert_eq!(parser.parse(&input, LIMITS, &mut words), Ok(whole));
        prop_assert_eq!(words, command);
    }

    #[test]
    fn what_a_log_accepts_is_canonical(input in "\\*[12]\r\n(\\$[01]{1,2}\r?\n[a\r\n]{2,3}){1,2}") {
        let mut words = Vec::new();
        if let Ok(Some(len)) = parse_command(input.as_bytes(), &mut words) {
            let mut again = Vec::new();
            write_command(&mut again, &words);
            prop_assert_eq!(again, &input.as_bytes()[..len]);
        }
    }
}
