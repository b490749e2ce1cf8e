//! The directives of a group.

use super::*;

const MAX_NAME_LEN: usize = 64;

pub(super) fn group() -> Vec<Directive> {
    vec![
        Directive::new("group-name", GroupName, |c| &mut c.group.name).at_start().about(
            "Makes the server a member of a [group](group.md). Sentinel clients ask for this name.",
        ),
        Directive::new("group-timeout", Integer(100..=600_000), |c| &mut c.group.timeout_ms)
            .at_start()
            .about("Milliseconds of silence after which a leader is replaced."),
    ]
}

struct GroupName;

impl Syntax<String> for GroupName {
    fn parse(&self, text: &[u8]) -> Result<String, String> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
        if text.len() > MAX_NAME_LEN || !text.iter().all(is_plain) {
            return Err(format!(
                "a name has up to {MAX_NAME_LEN} letters, digits, dots, dashes and underscores"
            ));
        }
        Ok(String::from_utf8_lossy(text).into())
    }

    fn show(&self, name: &String) -> Vec<u8> {
        name.clone().into()
    }
}
