//! How C describes a Neon host or client.

use std::ffi::{CStr, c_char, c_void};

use lanternfish_core::neon::{
    ClientConfig, Credentials, Host, HostConfig, PacketType, PendingJoin, Timing,
};

use crate::arguments::{check_reserved, required, slice, text};
use crate::driven::millis;
use crate::status::Outcome;

/// One entry of a host's registry.
#[repr(C)]
pub struct LfPacketType {
    /// The type byte.
    pub id: u8,
    /// At most 64 bytes.
    pub name: *const c_char,
    /// At most 255 bytes.
    pub description: *const c_char,
}

/// Decides on a client that asks to join: returns NULL to admit it, or the reason to refuse, which is copied.
pub type LfGate = Option<
    unsafe extern "C" fn(user: *mut c_void, name: *const c_char, game: i32) -> *const c_char,
>;

/// A Neon host's or client's settings.
#[repr(C)]
pub struct LfNeonConfig {
    /// Whether to host the session, rather than join it.
    pub is_host: bool,
    /// The session: a positive number.
    pub session: i32,
    /// The packet types that are acknowledged and repeated. Every peer must have the same.
    pub reliable_types: *const u8,
    /// How many there are.
    pub reliable_type_count: usize,
    /// How long to ask for the first accept: 10,000.
    pub connect_timeout_ms: u32,
    /// How long to try to restore a dead path: 60,000.
    pub restore_timeout_ms: u32,
    /// Client: its name, of 1 to 64 bytes.
    pub name: *const c_char,
    /// Client: shown to the host's gate.
    pub game: i32,
    /// Client: to take a seat back, the `id` that `lf_neon_info` gave.
    pub resume_id: u8,
    /// Client: and the `token`.
    pub resume_token: u64,
    /// Host: the tick rate that it advertises: 60.
    pub tick_rate: i16,
    /// Host: the largest packet that it advertises: 1,200.
    pub max_packet_size: i16,
    /// Host: the packet types that it advertises.
    pub registry: *const LfPacketType,
    /// How many there are.
    pub registry_count: usize,
    /// Host: its gate, or NULL to admit everyone. It is called inside calls on the handle.
    pub gate: LfGate,
    /// Passed to `gate`.
    pub user: *mut c_void,
    /// Room for later fields.
    pub reserved: [u64; 8],
}

pub(crate) enum Role {
    Host(HostConfig),
    Client(ClientConfig, Option<Credentials>),
}

impl LfNeonConfig {
    pub(crate) unsafe fn role(config: Option<&Self>) -> Outcome<(&Self, Role)> {
        let it = required(config, "config")?;
        check_reserved(&it.reserved, "config")?;
        let reliable_types = slice(it.reliable_types, it.reliable_type_count, "reliable_types")?;
        if it.is_host {
            let mut host = it.host()?;
            (host.reliable_types, host.timing) = (reliable_types.into(), it.timing());
            return Ok((it, Role::Host(host)));
        }
        let mut client = ClientConfig::new(it.session, text(it.name, "name")?);
        (client.game, client.reliable_types, client.timing) =
            (it.game, reliable_types.into(), it.timing());
        let (id, token) = (it.resume_id, it.resume_token);
        Ok((
            it,
            Role::Client(client, (id != 0).then_some(Credentials { id, token })),
        ))
    }

    unsafe fn host(&self) -> Outcome<HostConfig> {
        let mut host = HostConfig::new(self.session);
        if self.tick_rate != 0 {
            host.session_config.tick_rate = self.tick_rate;
        }
        if self.max_packet_size != 0 {
            host.session_config.max_packet_size = self.max_packet_size;
        }
        for entry in slice(self.registry, self.registry_count, "registry")? {
            host.registry.push(PacketType {
                id: entry.id,
                name: text(entry.name, "a packet type's name")?.into(),
                description: text(entry.description, "a packet type's description")?.into(),
            });
        }
        Ok(host)
    }

    fn timing(&self) -> Timing {
        let mut timing = Timing::default();
        if self.connect_timeout_ms != 0 {
            timing.connect_timeout = millis(self.connect_timeout_ms);
        }
        if self.restore_timeout_ms != 0 {
            timing.restore_timeout = millis(self.restore_timeout_ms);
        }
        timing
    }

    pub(crate) unsafe fn install_gate(&self, host: &mut Host) {
        let Some(gate) = self.gate else { return };
        // As a number, it may follow the handle to another thread.
        let user = self.user.expose_provenance();
        host.set_gate(move |PendingJoin { name, game, .. }| {
            // C would see only the start of such a name, and take it for another's.
            let name = std::ffi::CString::new(name).map_err(|_| "Bad name")?;
            match gate(
                std::ptr::with_exposed_provenance_mut(user),
                name.as_ptr(),
                game,
            ) {
                reason if reason.is_null() => Ok(()),
                reason => Err(CStr::from_ptr(reason).to_string_lossy().into()),
            }
        });
    }
}
