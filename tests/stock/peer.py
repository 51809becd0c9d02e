"""A stock Neon relay, host or client, driven by lines on standard input.

It prints one line for each callback, and stops when its input ends.
"""

import socket
import sys
import threading
import time

from qti_neon import GamePacketRegistry, NeonClient, NeonConfig, NeonHost, NeonRelay

CLIENT_LOOP = "client loop"
PRINTING = threading.Lock()


def say(*words):
    with PRINTING:
        print(*words, flush=True)


def in_background(work, name=None):
    threading.Thread(target=work, name=name, daemon=True).start()


def say_packet(packet_type, sender, payload):
    # The library also hands over other clients' acknowledgements.
    if packet_type >= 0x10:
        say("packet", sender, packet_type, payload.hex())


def say_registry(registry):
    say("registry", *(f"{e.packet_id}:{e.name}:{e.description}" for e in registry.entries))


def relay():
    # The library takes no port 0.
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    peer = NeonRelay("127.0.0.1", NeonConfig(relay_port=port))
    in_background(peer.start_and_run)
    say("listening", f"127.0.0.1:{port}")
    return peer


def host(address, session):
    peer = NeonHost(int(session), address)
    registry = GamePacketRegistry()
    registry.register(0x10, "move", "position")
    peer.set_game_packet_registry(registry)
    peer.set_client_connect_callback(lambda client, name, _: say("joined", client, name))
    peer.set_client_disconnect_callback(lambda client: say("left", client))
    peer.set_unhandled_packet_callback(say_packet)

    def run():
        try:
            peer.start_and_run()
        except OSError:
            say("failed")

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive() and not peer.is_running:
        thread.join(0.005)
    if peer.is_running:
        say("connected", 1)
    return peer


def run_client(peer, session, address):
    if peer.connect(session, address):
        say("connected", peer.client_id)
        peer.run()
    else:
        say("failed")


def reconnect(peer):
    # A loop that outlived stop() would take the accept from the new socket.
    for thread in threading.enumerate():
        if thread.name == CLIENT_LOOP:
            thread.join()
    if not peer.reconnect():
        say("failed")
        return
    say("connected", peer.client_id)
    # After stop(), run() returns at once.
    while True:
        peer.process_packets()
        time.sleep(0.01)


def client(address, session, name):
    peer = NeonClient(name)
    peer.set_session_config_callback(lambda c: say("config", c.tick_rate, c.max_packet_size))
    peer.set_packet_type_registry_callback(say_registry)
    peer.set_disconnect_callback(lambda other: say("left", other))
    peer.set_pong_callback(lambda _: say("pong"))
    peer.set_unhandled_packet_callback(say_packet)
    in_background(lambda: run_client(peer, int(session), address), CLIENT_LOOP)
    return peer


def crowd(address, session, count):
    """Clients that all ask at once."""

    def join(name):
        peer = NeonClient(name)
        if peer.connect(int(session), address):
            say("seated", peer.client_id, name)
            peer.run()
        else:
            say("failed", name)

    for number in range(int(count)):
        in_background(lambda name=f"player{number}": join(name))


def main():
    role, *arguments = sys.argv[1:]
    peer = {"relay": relay, "host": host, "client": client, "crowd": crowd}[role](*arguments)
    for line in sys.stdin:
        match line.split():
            case ["send", to, packet_type, payload]:
                peer.send_packet(bytes.fromhex(payload), int(packet_type), int(to))
            case ["leave"]:
                peer.stop()
            case ["reconnect"]:
                in_background(lambda: reconnect(peer))
            case _:
                sys.exit(f"unknown command: {line!r}")


main()
