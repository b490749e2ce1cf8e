//! The directives that say who may do what.

use amber_commands::Permission;

use super::*;

const PERMISSION: OneOf<Permission> =
    OneOf(&[("no", Permission::No), ("yes", Permission::Yes), ("local", Permission::Local)]);

pub(super) fn access() -> Vec<Directive> {
    const CHANNELS: OneOf<bool> = OneOf(&[("allchannels", true), ("resetchannels", false)]);
    vec![
        Directive::new("protected-mode", YesNo, |c| &mut c.protected_mode)
            .about("While there is no password, refuse clients on other machines."),
        Directive::new("requirepass", Text, |c| &mut c.engine.password)
            .about("The default user's password."),
        Directive::new("aclfile", Text, |c| &mut c.acl_file).at_start().about(
            "The file of users, absolute or inside `dir`. Without one, `user` lines define them.",
        ),
        Directive::new("acl-pubsub-default", CHANNELS, |c| {
            &mut c.engine.new_users_have_all_channels
        })
        .about("A new user's channels: `resetchannels` (none) or `allchannels`."),
        Directive::new("acllog-max-len", ANY_COUNT, |c| &mut c.engine.max_denials)
            .about("How many refusals `ACL LOG` keeps."),
        Directive::new("enable-debug-command", PERMISSION, |c| &mut c.engine.debug_command)
            .at_start()
            .about("Who may run `DEBUG`: `no`, `yes` or `local`."),
        Directive::new("enable-protected-configs", PERMISSION, |c| &mut c.engine.protected_configs)
            .at_start()
            .about("Who may set protected directives: `no`, `yes` or `local`."),
    ]
}
