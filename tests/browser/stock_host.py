"""Hosts session 42 with the stock Neon library, and answers each game packet in capitals."""

import sys

from qti_neon import NeonHost

host = NeonHost(42, sys.argv[1])
host.set_client_connect_callback(lambda client, name, _: print("joined", client, name, flush=True))
host.set_client_disconnect_callback(lambda client: print("left", client, flush=True))
host.set_unhandled_packet_callback(
    lambda kind, sender, payload: host.send_packet(payload.upper(), kind, sender)
)
host.start_and_run()
