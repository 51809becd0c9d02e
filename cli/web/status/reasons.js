// The labels of the metrics, in words.

/** @type {Record<string, string>} */
const REASONS = {
  // Refusals.
  no_session: "No such session",
  session_in_use: "Another host has that session",
  session_full: "The session is full (neon.max_clients_per_session)",
  too_many_waiting: "Too many are waiting for the host’s answer",
  too_many_joins: "The address asked to join too often",
  address_full: "The address is at neon.max_sessions_per_ip or neon.max_peers_per_ip",
  server_full: "The server is at neon.max_sessions or neon.max_peers",
  rooms_only: "Sessions are only for rooms (neon.open)",
  draining: "The server is about to stop",
  server_draining: "The server is about to stop",
  encryption_required: "It must use DTLS",
  bad_ticket: "Its ticket to the room’s session is not valid",
  spent_token: "Its reconnect token was used already",
  by_host: "The host said no",
  unavailable: "This node cannot reach its cluster",
  max_rooms_per_game_exceeded: "The server, the app or the game has all the rooms that it may",
  invalid_app_id: "Its app is not in security.allowed_apps",
  // Drops.
  malformed: "Not a well-formed packet",
  plaintext: "Unencrypted, where DTLS is required",
  not_seated: "From an address with no seat",
  forged_sender: "Sent under another player’s id",
  host_only: "Of a type that only the host may send",
  unknown_destination: "For a player who is away or has left",
  rate_limited: "Over neon.packets_per_second or neon.bytes_per_second",
  unproved_recipient: "For a player who has not answered a ping",
  stray_answer: "A host’s answer to no request",
  filtered: "Stopped by the packet filter",
  slow_recipient: "For a player who reads too slowly",
  latest_superseded: "Replaced by a newer message while queued",
  latest_dropped_full: "A “latest” message for a full queue",
  volatile_dropped: "A “volatile” message for a full queue",
  unsupported_format: "In a format that its recipient cannot read",
  abandoned: "Still queued when its connection ended",
  no_association: "DTLS from an address that has made no handshake",
  forged: "DTLS that failed authentication",
  replayed: "DTLS that had arrived before",
  too_large: "DTLS over the size limit",
  bad_cookie: "A DTLS hello with a stale cookie",
  no_handshake: "Part of a DTLS handshake that is not under way",
  full: "Over the limits on DTLS handshakes",
  send_errors: "The system would not send it",
  unexpected_dtls: "DTLS to a server that has no key",
  stun_dropped: "STUN that got no answer",
  // Departures.
  left: "Said goodbye",
  evicted: "Silent for neon.peer_timeout_secs",
  gave_way: "Never answered a ping, and its place was needed",
  replaced: "Came back on another connection",
  resumed: "Resumed on another connection",
  shutdown: "The server stopped",
  server_shutdown: "The server stopped",
  server_restarting: "The server restarted",
  removed: "Removed by the operator",
  by_client: "Closed by the player’s game",
  page_unloaded: "Its page was reloaded or closed",
  lost: "The connection broke",
  unregistered: "Its handshake was refused or skipped",
  room_unreachable: "The way to its room’s node broke",
  auth_timeout: "Did not authenticate in time",
  slow_consumer: "Did not read what was sent to it",
  activity_timeout: "Stopped answering pings",
  idle_timeout: "Silent for websocket.idle_timeout_secs",
  room_inactive: "Its room expired or was closed",
  inbound_rate_limited: "Caused too many refusals",
  outbound_message_too_large: "A message for it was too large",
  // Plans.
  mesh_webrtc: "playing, all linked by WebRTC",
  host_webrtc: "playing, linked to the host by WebRTC",
  host_direct: "playing, linked straight to the host",
  relay: "playing through the server",
};

/**
 * The others, such as `room_not_found`, say it themselves.
 * @param {string} label
 */
export function explain(label) {
  return REASONS[label] ?? label[0].toUpperCase() + label.slice(1).replaceAll("_", " ");
}
