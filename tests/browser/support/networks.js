// Network namespaces joined by one switch, some of them behind a router with a NAT.

import { execFileSync } from "node:child_process";
import { start } from "./system.js";

/** What a router does to a connection from inside. Nothing enters unasked, except with `none`. */
const NATS = {
  none: { forward: "accept" },
  // Linux keeps the port, so every host outside sees the same one.
  cone: { translate: "masquerade" },
  symmetric: { translate: "masquerade fully-random" },
  blocked: { translate: "masquerade", forward: "meta l4proto udp drop" },
};

/** The namespace of the tests, and of the browsers. */
export const HERE = { pid: process.pid, command: [] };

export function shell({ command }, script) {
  const [program, ...args] = [...command, "sh", "-ec", script];
  execFileSync(program, args);
}

/** `command` goes before a program's name, to run it there. */
export async function namespace(t) {
  const holder = start(t, "unshare", ["-n", "sh", "-c", "ip link set lo up && echo up && cat"]);
  await holder.line(/up/);
  const { pid } = holder.child;
  return { pid, command: ["nsenter", "-n", "-t", `${pid}`] };
}

const addAddresses = (device, addresses) =>
  addresses.map((it) => `ip address add ${it}/24 dev ${device};`).join("");

/** The switch, which has these addresses for servers. It routes nothing. */
export async function internet(t, addresses) {
  const net = await namespace(t);
  // A bridge with no address of its own takes a port's, which changes as other tests come and go.
  shell(net, "ip link add name switch address 02:00:00:00:00:02 up type bridge");
  shell(net, addAddresses("switch", addresses));
  // coturn ends an allocation whose peer it has no route to, so other networks lead to nobody.
  shell(net, "ip neighbour add 198.19.0.1 lladdr 02:00:00:00:00:01 dev switch");
  shell(net, "ip route add default via 198.19.0.1 dev switch onlink");
  return net;
}

/** Connects a namespace to the switch. */
export function plugIn(net, host, addresses) {
  const port = `port${host.pid}`;
  shell(net, `ip link add name ${port} up master switch type veth peer name wan netns ${host.pid}`);
  shell(host, `${addAddresses("wan", addresses)} ip link set wan up`);
}

/**
 * Puts `host` at `${lan}.2`, behind a new router. `nats` has the router's addresses on the switch,
 * each with the kind of NAT that it is towards that address's network.
 */
export async function putBehindRouter(t, net, host, lan, nats) {
  const router = await namespace(t);
  plugIn(net, router, Object.keys(nats));
  const rules = (kind, ends) =>
    Object.entries(nats)
      .filter(([, nat]) => NATS[nat][kind])
      .flatMap(([address, nat]) => ends.map((end) => `ip ${end} ${address}/24 ${NATS[nat][kind]};`))
      .join(" ");
  const table = `table ip router {
    chain out { type nat hook postrouting priority 100; ${rules("translate", ["daddr"])} };
    chain local { type filter hook input priority 0; policy drop; };
    chain through {
      type filter hook forward priority 0; policy drop; ${rules("forward", ["daddr", "saddr"])}
      iifname lan accept; ct state established accept;
    };
  }`;
  shell(
    router,
    `ip link add name lan up type veth peer name home netns ${host.pid};
     ${addAddresses("lan", [`${lan}.1`])} echo 1 > /proc/sys/net/ipv4/ip_forward; nft '${table}'`,
  );
  shell(
    host,
    `${addAddresses("home", [`${lan}.2`])} ip link set home up; ip route add default via ${lan}.1`,
  );
}
